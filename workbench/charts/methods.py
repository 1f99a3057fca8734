"""Configurations as methods, each a series of swept values, with a name short enough to stand by its line."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.analysis.costs import Curve, is_number
from experiments.analysis.study import Config
from experiments.analysis.wording import axis_words, setting_text
from workbench.charts.theme import swept_axes


def is_numeric(values: Sequence[Any]) -> bool:
    return all(map(is_number, values))


def methods(configs: Sequence[Config], axis: str | None = None) -> list[Curve]:
    """Without `axis`, each runs along its own numeric axis with the most values, as top-k along k."""
    numeric = [name for name, values in swept_axes(configs).items() if is_numeric(values)]
    series: dict[tuple[str, str], tuple[str | None, dict[str, Any], list[Config]]] = {}
    for config in configs:
        along = next((name for name in [*filter(None, [axis]), *numeric] if name in config.point), None)
        rest = {name: value for name, value in config.point.items() if name != along}
        series.setdefault((config.family, repr(rest)), (along, rest, []))[2].append(config)
    traits = distinguishing([rest for _, rest, _ in series.values()])
    alone = len({config.family for config in configs}) == 1
    found = []
    for (along, _, members), trait in zip(series.values(), traits, strict=True):
        if along in numeric:
            members.sort(key=lambda config: config.point[along])
        family = "" if alone and trait else family_name(members[0])
        found.append(Curve(", ".join(filter(None, [family, trait])) or members[0].family, along, members))
    return found


def family_name(config: Config) -> str:
    """A sweep without named configurations has none, but for its experiment's number among several."""
    return config.family if config.name.startswith(config.family) else config.family.rpartition(" ")[0]


def distinguishing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each, in words, the values that not all have. Of a chain, the stages that not all have."""
    words = [[word for name, value in own.items() for word in _words(name, value)] for own in settings]
    uses = Counter(word for own in words for word in set(own))
    short = [", ".join(word for word in own if uses[word] < len(words)) for own in words]
    alike = defaultdict(set)
    for text, own in zip(short, words, strict=True):
        alike[text].add(tuple(own))
    # Chains that differ only in their order, or that are the common part of the others, need all their words.
    varied = len(set(map(tuple, words))) > 1
    return [
        text if (text or not varied) and len(alike[text]) == 1 else ", ".join(own)
        for text, own in zip(short, words, strict=True)
    ]


def _words(name: str, value: Any) -> list[str]:
    if name == "samplers":
        return setting_text(value).split(" > ")
    return [f"{axis_words(name)} {setting_text(value)}"]
