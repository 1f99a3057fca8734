"""Which configurations are different decoding methods, and which measure says what they spent."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from experiments.analysis.study import Config
from experiments.analysis.wording import axis_words, in_words, point_words

COSTS = ("tokens_spent", "gflops")
_BUDGETS = ("method.n", "method.steps", "beam_width", "thinking_budget")
_MAIN_MODEL_ONLY = ("best_of", "ban", "power", "particles")


def methods_differ(configs: Sequence[Config]) -> bool:
    """In type or parameters. Speculation chooses the tokens of plain decoding, so it counts as that."""
    return len({repr((c.settings.get("method"), c.settings.get("beam_width", 1))) for c in configs}) > 1


def fair_cost(configs: Sequence[Config], available: Container[str]) -> str | None:
    """`tokens_spent`, unless it would miss what another model or prompt costs. For old trials, time."""
    methods = [method for config in configs if (method := config.settings.get("method"))]
    beside = any(each["type"] not in _MAIN_MODEL_ONLY or each.get("by") == "judge" for each in methods)
    beside |= len({config.settings.get("model") for config in configs}) > 1
    order = [*(reversed(COSTS) if beside else COSTS), "total_ms"]
    return next((name for name in order if name in available), None)


@dataclass(frozen=True)
class Curve:
    """Configurations that differ in one value, such as the `n` of best-of-n."""

    name: str
    axis: str | None
    configs: list[Config]
    """In the order of their values, which their `point` has under `axis`."""


def cost_curves(configs: Sequence[Config]) -> list[Curve]:
    """A curve for each method, through the values of its budget, be they swept or named one by one."""
    series = defaultdict(list)
    for config in configs:
        settings = config.settings | {
            f"method.{k}": v for k, v in (config.settings.get("method") or {}).items()
        }
        swept = [
            path for path, value in config.point.items() if path.startswith("method.") and is_number(value)
        ]
        budgets = [path for path in _BUDGETS if path in settings]
        budgets += [] if set(swept) & set(budgets) else swept[:1]
        rest = {path: value for path, value in settings.items() if path not in (*budgets, "method", "n_best")}
        key = repr((config.design, sorted(rest.items())))
        series[key].append((config, {path: settings.get(path) for path in budgets}))
    curves = []
    for members in series.values():
        first = members[0][1]
        axis = next((path for path in first if any(own.get(path) != first[path] for _, own in members)), None)
        own = [
            replace(config, point=config.point | {axis: budget[axis]} if axis else config.point)
            for config, budget in members
        ]
        if axis:
            own.sort(key=lambda config: math.inf if config.point[axis] is None else config.point[axis])
        curves.append(Curve(_curve_name([config for config, _ in members], axis), axis, own))
    names = Counter(curve.name for curve in curves)
    return [c if names[c.name] == 1 else replace(c, name=f"{c.name} ({c.configs[0].name})") for c in curves]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _curve_name(configs: Sequence[Config], axis: str | None) -> str:
    first = configs[0]
    if axis is None:
        return in_words(first)
    rest = {path: value for path, value in first.point.items() if path != axis}
    if len({config.family for config in configs}) == 1 and first.name.startswith(first.family):
        stem = first.family
    elif method := first.settings.get("method"):
        stem = " by ".join(filter(None, [method["type"], method.get("by")]))
    else:
        stem = "beam search" if axis == "beam_width" else axis_words(axis)
    return f"{stem} at {point_words(rest)}" if rest else stem
