"""The Lab tab: benchmarks, run through the queue. A browser cannot name a kernel of its own."""

from functools import partial
from typing import Any

import gradio as gr

from experiments.benchmarks.catalog import BENCHMARKS, submit_benchmark
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.queue import Queue
from experiments.rope.devices import INSTALL_HINT, choose_device, list_devices
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.rotation import DTYPES
from storage.records import ExperimentRecord
from workbench.ui.lab import results
from workbench.ui.shell import Shell
from workbench.ui.widgets.jobs import JobList
from workbench.ui.widgets.panel import Action, Fields, Reply, macros, opening, panel, tab_panel

TITLES = {
    "rope": "RoPE kernels",
    "topk": "Top-k",
    "beam": "Beam search",
    "loop": "Token loop",
    "pinning": "Pinning",
}


def build(shell: Shell) -> None:
    actions: dict[str, Action] = {
        "open": _open,
        "choose": lambda fields: Reply({"options": _options(fields)}),
        "run": partial(_run, shell.queue),
    }
    form = panel("lab-form", actions)
    form.value = opening({})
    jobs = JobList(shell, "lab-jobs")
    shown = tab_panel(shell, "lab", results.actions())
    jobs.refresh_after(form.submit)
    jobs.ended.change(_ended, jobs.ended, shown, show_progress="hidden")


def _open(fields: Fields) -> Reply:
    fields = fields.but(benchmark="rope")
    titles = {name: TITLES[name] for name in BENCHMARKS}
    return Reply({"all": macros("lab").form(fields, titles, _options(fields))})


def _options(fields: Fields) -> str:
    if fields["benchmark"] != "rope":
        return macros("lab").other(BENCHMARKS.get(fields["benchmark"], ""))
    fields = Fields({"layouts": ",".join(LAYOUTS), "dtypes": ",".join(DTYPES)} | fields)
    if devices := list_devices():
        index = choose_device(devices, fields["device"] or None)
        fields = fields.but(device=index, device_kind=devices[index].kind)
    labels = {index: device.label for index, device in enumerate(devices)}
    return macros("lab").kernels(fields, BENCHMARKS["rope"], labels, INSTALL_HINT, LAYOUTS, DTYPES)


def _run(queue: Queue, fields: Fields) -> Reply:
    options = _kernel_options(fields) if fields["benchmark"] == "rope" else {}
    queue.add(submit_benchmark(store.database(), fields["benchmark"], fields["depth"] != "full", **options))
    return Reply(active=True)


def _kernel_options(fields: Fields) -> dict[str, Any]:
    options: dict[str, Any] = {"device": str(choose_device(list_devices(), fields["device"] or None))}
    if shape := fields["shape"].strip():
        Shape.from_text(shape)
        options["shape"] = shape
    for name, noun, known in (("layouts", "layout", LAYOUTS), ("dtypes", "type", DTYPES)):
        if not (ticked := fields.many(name)):
            raise InputError(f"tick at least one {noun}")
        if set(ticked) != set(known):
            options[name] = ticked
    return options


def _ended(record: ExperimentRecord) -> Any:
    if record.kind != "benchmark":
        return gr.skip()
    if record.status == "finished":
        return opening({"ids": str(record.id)})
    if record.error:
        return opening({}, error=f"Benchmark {record.id} did not finish: {record.error}")
    return opening({}, notice=f"Benchmark {record.id} was cancelled.")
