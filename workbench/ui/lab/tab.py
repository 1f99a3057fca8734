"""The Lab tab: benchmarks, run through the queue. A browser cannot name a kernel of its own."""

from typing import Any

from experiments.benchmarks.catalog import BENCHMARKS, submit_benchmark
from experiments.rope.devices import INSTALL_HINT, choose_device, list_devices, usable_devices
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.rotation import DTYPES
from workbench.ui.kit import jobs
from workbench.ui.kit.panel import Actions, Blamed, Fields, Reply, blame, macros
from workbench.ui.lab import results
from workbench.ui.shell import Shell

TITLES = {
    "rope": "RoPE kernels",
    "topk": "Top-k",
    "structured": "Structured output",
    "beam": "Beam search",
    "methods": "Decoding methods",
    "loop": "Token loop",
    "share": "Shared work",
    "speculation": "Speculation",
    "judge": "Judge",
    "pinning": "Pinning",
}


def _open(shell: Shell, fields: Fields) -> Reply:
    if fields["benchmark"] not in BENCHMARKS:
        fields = fields.but(benchmark="rope")
    titles = {name: TITLES[name] for name in BENCHMARKS}
    return Reply({"all": macros("lab/tab").form(fields, titles, _options(fields))})


def _options(fields: Fields) -> str:
    """Those of the kernels stay in the form, hidden, while another benchmark is chosen."""
    fields = Fields({"layouts": ",".join(LAYOUTS), "dtypes": ",".join(DTYPES)} | fields)
    if devices := list_devices():
        if fields["device"] in map(str, range(len(devices))):
            index = int(fields["device"])
        else:
            index = choose_device(devices, None) if usable_devices() else 0
        fields = fields.but(device=index, device_kind=devices[index].kind)
    labels = {
        index: f"{device.label}: cannot run a kernel" if device.fault else device.label
        for index, device in enumerate(devices)
    }
    about = BENCHMARKS.get(fields["benchmark"], "")
    return macros("lab/tab").options(fields, about, labels, INSTALL_HINT, LAYOUTS, DTYPES)


def _run(shell: Shell, fields: Fields) -> Reply:
    options = _kernel_options(fields) if fields["benchmark"] == "rope" else {}
    job = submit_benchmark(shell.db, fields["benchmark"], fields["depth"] != "full", **options)
    return Reply(then=jobs.awaiting("lab-jobs", shell.queue.add(job)))


def _kernel_options(fields: Fields) -> dict[str, Any]:
    options: dict[str, Any] = {"device": str(choose_device(list_devices(), fields["device"] or None))}
    if shape := fields["shape"].strip():
        with blame("shape"):
            Shape.from_text(shape)
        options["shape"] = shape
    for name, noun, known in (("layouts", "layout", LAYOUTS), ("dtypes", "type", DTYPES)):
        if not (ticked := fields.many(name)):
            raise Blamed(f"tick at least one {noun}", name)
        if set(ticked) != set(known):
            options[name] = ticked
    return options


PANELS: dict[str, Actions] = {
    "lab-form": {
        "open": _open,
        "choose": lambda _, fields: Reply({"options": _options(fields)}),
        "run": _run,
    },
    "lab": results.ACTIONS,
}
