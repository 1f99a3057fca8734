import json
import os

import pytest

from experiments.errors import InputError
from experiments.pinning.quota import read_quota
from experiments.pinning.topology import Topology, read_topology
from tests.pinning.machines import EIGHT_L3, HYBRID, TWO_SOCKETS, machine, write_files, write_sysfs

FREQUENCY = "cpufreq/cpuinfo_max_freq"


@pytest.mark.parametrize("topology", [TWO_SOCKETS, EIGHT_L3])
def test_reads_packages_nodes_clusters_and_siblings(tmp_path, topology):
    assert read_topology(write_sysfs(tmp_path, topology)) == topology


def test_frequency_tells_kinds_apart_although_some_performance_cores_boost_higher(tmp_path):
    speeds = [5_000_000] * 4 + [5_200_000] * 4 + [5_000_000] * 4 + [3_900_000] * 8
    root = write_sysfs(tmp_path, HYBRID, each={FREQUENCY: speeds, "cpu_capacity": [1024] * 20})
    assert read_topology(root) == HYBRID


@pytest.mark.parametrize(
    ("each", "efficient"),
    [
        ({FREQUENCY: [4_700_000, 4_700_000, 5_100_000, 5_100_000]}, []),
        ({"cpu_capacity": [400, 400, 870, 1024], FREQUENCY: [2_000_000] * 4}, [0, 1]),
        ({"acpi_cppc/highest_perf": [64, 64, 39, 39]}, [2, 3]),
        ({FREQUENCY: ["<unknown>", 1, 2, 3]}, []),
    ],
)
def test_efficiency_cores(tmp_path, each, efficient):
    topology = read_topology(write_sysfs(tmp_path, machine(), each=each))
    assert [cpu.id for cpu in topology.cpus if cpu.efficient] == efficient


def test_the_kernels_own_list_of_efficiency_cores_is_used(tmp_path):
    write_files(write_sysfs(tmp_path, HYBRID), {"sys/devices/cpu_atom/cpus": "12-19"})
    assert read_topology(tmp_path) == HYBRID


@pytest.mark.parametrize("listed", [True, False])
def test_offline_cpus_are_left_out_although_the_caches_name_them(tmp_path, listed):
    root = write_sysfs(tmp_path, machine(packages=2, cores=2, smt=2), offline=[0, 1, 7])
    if not listed:
        (root / "sys/devices/system/cpu/online").unlink()
    topology = read_topology(root)
    assert (topology.allowed, topology.offline) == ((2, 3, 4, 5, 6), (0, 1, 7))
    assert [(cpu.core, cpu.cluster) for cpu in topology.cpus] == [(2, 2), (3, 2), (4, 4), (5, 4), (2, 2)]


def test_without_an_l3_each_package_is_a_cluster(tmp_path):
    topology = read_topology(write_sysfs(tmp_path, machine(packages=2, clusters=2, cores=1), l3=False))
    assert [cpu.cluster for cpu in topology.cpus] == [0, 0, 2, 2]
    assert "No L3" in topology.notes[0]


def test_an_unreadable_topology_is_one_flat_group_and_says_so(tmp_path):
    topology = read_topology(write_files(tmp_path, {"sys/devices/system/cpu/online": "2-4"}))
    assert [(cpu.core, cpu.cluster) for cpu in topology.cpus] == [(2, 2), (3, 2), (4, 2)]
    assert not topology.detected
    assert "flat group" in topology.notes[0]


def test_a_root_without_cpus_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no CPUs"):
        read_topology(tmp_path)


def test_a_system_without_affinity_calls_cannot_pin(monkeypatch):
    monkeypatch.delattr(os, "sched_setaffinity", raising=False)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    topology = read_topology()
    assert not topology.can_pin
    assert len(topology.allowed) == os.cpu_count()


def test_a_topology_survives_json():
    topology = HYBRID.model_copy(update={"quota_cpus": 1.5, "offline": (20,), "notes": ("a note",)})
    assert Topology.model_validate(json.loads(json.dumps(topology.model_dump(mode="json")))) == topology


V1_MOUNT = "37 36 0:33 {} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct"


@pytest.mark.parametrize(
    ("membership", "mount", "files", "quota"),
    [
        ("0::/", "", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", "", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", "", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("0::/a/b", "", {"a/b/cpu.max": "50000 100000", "other/cpu.max": "1000 100000"}, 0.5),
        ("0::/a", "9 1 0:2 / /sys/fs/cgroup/v2 rw - cgroup2 none rw", {"v2/a/cpu.max": "3000 1000"}, 3),
        ("2:cpu:/", "", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None),
        (
            "3:cpuset:/elsewhere\n2:cpu,cpuacct:/job",
            V1_MOUNT.format("/"),
            {"cpu,cpuacct/job/cpu.cfs_quota_us": 400000, "cpu,cpuacct/job/cpu.cfs_period_us": 100000},
            4,
        ),
        (
            "2:cpu,cpuacct:/docker/1f/job",
            V1_MOUNT.format("/docker/1f"),
            {"cpu,cpuacct/job/cpu.cfs_quota_us": 25000, "cpu,cpuacct/job/cpu.cfs_period_us": 10000},
            2.5,
        ),
    ],
)
def test_cgroup_quotas(tmp_path, membership, mount, files, quota):
    write_files(tmp_path, {"proc/self/cgroup": membership, "proc/self/mountinfo": mount})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert read_quota(tmp_path) == quota
    assert read_topology(write_sysfs(tmp_path, machine(cores=1))).quota_cpus == quota
