"""An estimate of a study's time in words, for the command line and the page."""

from collections.abc import Sequence

from workbench.progress import duration


def time_sentence(seconds: float | None, untimed: Sequence[str], mode: str) -> str:
    if seconds is None:
        return f"No estimate of the time: this machine has no stored timings of {' or '.join(untimed[:3])}."
    longest = "" if mode == "likelihood" else " if every output runs to max_tokens"
    return f"Estimated time: about {duration(seconds)}{longest}, from this machine's stored timings."


def throughput_advice(seconds: float | None) -> str:
    gain = "" if seconds is None else f", in about {duration(seconds)}"
    return f"If you need no timings, `mode: throughput` measures quality alone, faster{gain}."
