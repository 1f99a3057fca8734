"""Made-up machines, as topologies and as sysfs trees."""

from hypothesis import strategies as st

from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.topology import Cpu, Topology


def machine(packages=1, clusters=1, cores=4, smt=1, efficient=0, adjacent=False, allowed=None, **fields):
    """`clusters` in each package, of `cores` performance cores and `efficient` single-CPU cores each.

    Siblings are numbered next to each other if `adjacent`, and otherwise after every core's first CPU.
    """
    slots = [
        (package, cluster, core, sibling)
        for package in range(packages)
        for cluster in range(clusters)
        for core in range(cores + efficient)
        for sibling in range(smt if core < cores else 1)
    ]
    if not adjacent:
        slots.sort(key=lambda slot: slot[3])
    first = {}
    cpus = [
        Cpu(
            id=cpu,
            core=first.setdefault(slot[:3], cpu),
            cluster=first.setdefault(slot[:2], cpu),
            package=slot[0],
            node=slot[0],
            efficient=slot[2] >= cores,
        )
        for cpu, slot in enumerate(slots)
    ]
    return Topology(cpus=cpus, allowed=sorted(allowed or range(len(cpus))), **fields)


HYBRID = machine(cores=6, smt=2, efficient=8, adjacent=True)
TWO_SOCKETS = machine(packages=2, cores=8, smt=2)
EIGHT_L3 = machine(clusters=8, cores=8, smt=2)


@st.composite
def machines(draw):
    packages, smt = draw(st.sampled_from([1, 2, 4])), draw(st.sampled_from([1, 2, 4]))
    clusters, efficient = draw(st.integers(1, 8)), draw(st.sampled_from([0, 0, 4]))
    most = min(32, (512 // (packages * clusters) - efficient) // smt)
    cores = draw(st.integers(1, most) | st.just(most))
    whole = machine(packages, clusters, cores, smt, efficient, adjacent=draw(st.booleans()))
    count = draw(st.just(len(whole.cpus)) | st.integers(1, len(whole.cpus)))
    allowed = draw(st.randoms(use_true_random=True)).sample(whole.allowed, count)
    quota = draw(st.none() | st.floats(0.1, 600))
    return whole.model_copy(update={"allowed": tuple(sorted(allowed)), "quota_cpus": quota})


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def write_sysfs(root, topology, offline=(), l3=True, each=None):
    """`each` maps a file under every CPU's folder to its values. Lists still name the offline CPUs."""

    def sharing(cpu, field):
        return format_cpus(c.id for c in topology.cpus if getattr(c, field) == getattr(cpu, field))

    everyone = {cpu.id for cpu in topology.cpus}
    files = {"cpu/online": format_cpus(everyone - set(offline)), "cpu/present": format_cpus(everyone)}
    for cpu in topology.cpus:
        own = {"online": int(cpu.id not in offline)}
        if cpu.id not in offline:
            own["topology/thread_siblings_list"] = sharing(cpu, "core")
            own["topology/physical_package_id"] = cpu.package
            own["cache/index2/level"], own["cache/index2/shared_cpu_list"] = 2, sharing(cpu, "core")
            if l3:
                own["cache/index3/level"], own["cache/index3/shared_cpu_list"] = 3, sharing(cpu, "cluster")
            own |= {name: values[cpu.id] for name, values in (each or {}).items()}
        files |= {f"cpu/cpu{cpu.id}/{name}": value for name, value in own.items()}
        files[f"node/node{cpu.node}/cpulist"] = sharing(cpu, "node")
    write_files(root / "sys/devices/system", files)
    return root
