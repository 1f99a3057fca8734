"""What this machine offers, and how to get what it lacks: for `workbench doctor` and the Machine tab."""

import importlib.util
import os
from collections.abc import Iterator
from typing import NamedTuple

from experiments import paths, plugins, registry
from experiments.children.call import call_in_child
from experiments.errors import EXPECTED, one_line
from experiments.execution import environment
from experiments.history import store
from experiments.pinning.layout import describe
from experiments.pinning.topology import read_topology
from experiments.rope.devices import INSTALL_HINT, list_devices, usable_devices
from workbench.charts.export import CHROME_HINT, find_chrome


class Finding(NamedTuple):
    check: str
    state: str
    """ok; missing, for what is optional; or failed."""
    detail: str


def findings() -> list[Finding]:
    return [*_machine(), *_files(), *_optional()]


def _machine() -> Iterator[Finding]:
    machine, topology = environment.machine(), read_topology()
    yield Finding("Machine", "ok", f"{machine['cpu']}, {machine['memory_gib']} GiB, {machine['system']}")
    yield Finding("CPUs", "ok", " ".join([describe(topology), *topology.notes]))
    if not topology.can_pin:
        yield Finding("Pinning", "missing", "this system cannot pin threads, so only none and auto run")
    yield Finding("Versions", "ok", ", ".join(" ".join(pair) for pair in environment.versions().items()))
    try:
        build = call_in_child("experiments.engine.library:build_info")
    except EXPECTED as error:
        yield Finding("llama.cpp", "failed", f"{one_line(error)}; reinstall it as docs/install.md describes")
    else:
        yield Finding("llama.cpp", "ok", f"{build['origin']}, {build['sha256']:.12}; {build['features']}")
        if build["gpu_offload"]:
            yield Finding("GPU offload", "ok", "gpu_layers can be above 0")
        else:
            yield Finding(
                "GPU offload", "missing", "gpu_layers needs a GPU and a GPU build: see docs/install.md"
            )
    for index, device in enumerate(list_devices()):
        # One that is passed over for another stops nothing.
        state = "ok" if not device.fault else "missing" if usable_devices() else "failed"
        yield Finding(f"OpenCL device {index}", state, device.refusal or device.label)
    if not list_devices():
        yield Finding("OpenCL", "missing", f"no device: {INSTALL_HINT}")


def _files() -> Iterator[Finding]:
    try:
        db = store.database()
        db.check()
        yield Finding("Database", "ok", str(db.path))
    except EXPECTED as error:
        yield Finding("Database", "failed", one_line(error))
    nearest = next(folder for folder in (paths.cache(), *paths.cache().parents) if folder.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        yield Finding("Cache", "ok", str(paths.cache()))
    else:
        yield Finding("Cache", "failed", f"{paths.cache()} cannot be written: set WORKBENCH_CACHE")
    failures = plugins.load()
    for source, why in failures.items():
        yield Finding("Plug-in", "failed", f"{source}: {why}")
    if not failures:
        loaded = ", ".join(str(key) for key, _ in plugins.installed_classes()) or "none"
        folder = paths.home() / "plugins"
        yield Finding("Plug-ins", "ok", "; ".join([f"from {folder}: {loaded}", *registry.clashes()]))


def _optional() -> Iterator[Finding]:
    chrome = find_chrome()
    yield (
        Finding("Static charts", "ok", chrome) if chrome else Finding("Static charts", "missing", CHROME_HINT)
    )
    for module, use, extra in (
        ("distributed", "clusters", "cluster"),
        ("if_verifiable", "the ifeval check", "ifeval"),
        ("onnxruntime", "the embedder, and a comparison in bench rope", "embed"),
        ("transformers", "comparisons in bench beam and bench methods", "bench"),
    ):
        if importlib.util.find_spec(module):
            yield Finding(module, "ok", f"for {use}")
        else:
            yield Finding(module, "missing", f"for {use}: pip install '.[{extra}]' in the project's folder")
