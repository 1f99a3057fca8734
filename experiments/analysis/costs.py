"""Which configurations are different decoding methods, and which measure says what they spent."""

from collections.abc import Sequence

from experiments.analysis.study import Config

COSTS = ("tokens_spent", "gflops")
_MAIN_MODEL_ONLY = ("best_of", "ban", "power", "particles")


def methods_differ(configs: Sequence[Config]) -> bool:
    """In type or parameters. Speculation chooses the tokens of plain decoding, so it counts as that."""
    return len({repr((c.settings.get("method"), c.settings.get("beam_width", 1))) for c in configs}) > 1


def fair_cost(configs: Sequence[Config]) -> str:
    """`tokens_spent`, unless it would miss what another model or another prompt costs."""
    methods = [method for config in configs if (method := config.settings.get("method"))]
    beside = any(each["type"] not in _MAIN_MODEL_ONLY or each.get("by") == "judge" for each in methods)
    return "gflops" if beside or len({c.settings.get("model") for c in configs}) > 1 else "tokens_spent"
