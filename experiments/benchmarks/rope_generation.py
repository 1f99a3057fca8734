"""What each RoPE backend does to the time of a token. Importing this module loads llama.cpp."""

import functools
import statistics
from collections import defaultdict
from contextlib import ExitStack

from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.graph_hook import RopeTotals
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.methods.selection import generate_alone
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.rope.settings import BACKENDS, RopeSettings
from experiments.worker.placement import Pinner
from experiments.worker.rope_link import RopeLink, open_rope

_PROMPT = "The town council met on Tuesday to discuss"
_STEPS = 16


class _AfterPrefill(Watcher):
    def __init__(self, link: RopeLink | None) -> None:
        self._link = link

    def prefilled(self) -> None:
        if self._link:
            self._link.reset()


def race_backends(
    model_settings: ModelSettings, settings: RopeSettings, rounds: int, progress: Progress
) -> list[Row]:
    """Microseconds a token through the product's own loop, with the default threads and pinning."""
    try:
        file = resolve_model(model_settings, lambda message, _: progress(message))
    except InputError as error:
        if model_settings != ModelSettings():
            raise
        # The kernels' rows need no model, so a machine that is offline still gets them.
        progress(f"Generation is left out: {error}")
        return []
    case = f"generation {file.quant}"
    progress(case)
    contenders: dict[str, RopeSettings] = {
        name: settings.model_copy(update={"rope": name, "rope_kernel": None}) for name in BACKENDS
    }
    if settings.rope_kernel:
        contenders["user"] = settings
    placement = make_plan(read_topology(), PinningSettings()).placements[0]
    decoding = DecodingSettings(max_tokens=_STEPS + 1, ignore_eos=True)
    totals: dict[str, list[RopeTotals]] = defaultdict(list)

    with ExitStack() as stack:
        model = stack.enter_context(Model(file.path, model_settings))
        prompt = model.tokenize(_PROMPT)
        cells = len(prompt) + decoding.max_tokens
        links = {impl: open_rope(variant, model) for impl, variant in contenders.items()}
        contexts = {
            impl: stack.enter_context(Context(model, cells=cells, hook=link.hook if link else None))
            for impl, link in links.items()
        }
        pinner = Pinner()
        stack.callback(pinner.release)

        def step_us(impl: str) -> float:
            link = links[impl]
            pinner.apply(contexts[impl], placement, link.runtime_threads if link else ())
            timing = generate_alone(contexts[impl], decoding, prompt, 0, _AfterPrefill(link), cells).timing
            assert timing
            if link:
                totals[impl].append(link.totals())
            return statistics.fmean(timing.step_ms[1:]) * 1e3

        samples = race({impl: functools.partial(step_us, impl) for impl in links}, rounds)

    result = rows(case, samples, "native", model=model_settings.model, threads=placement.threads)
    for row in result:
        if link := links[row["impl"]]:
            calls, *parts_ms = (
                statistics.median(part) / _STEPS for part in zip(*totals[row["impl"]][1:], strict=True)
            )
            row |= {"device": link.device, "kernel_sha256": link.kernel_sha256, "rope_calls": round(calls)}
            row |= {
                name: ms * 1e3
                for name, ms in zip(("kernel_us", "transfer_us", "hook_us"), parts_ms, strict=True)
            }
    return result
