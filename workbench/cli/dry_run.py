"""Printing what a run would do."""

import os
import textwrap
from collections.abc import Mapping
from typing import Any

from workbench.cli.output import say

SHOWN_CONFIGS = 12


def print_plan(plan: Mapping[str, Any]) -> None:
    from experiments.analysis.wording import count
    from workbench.estimates import throughput_advice, time_sentence
    from workbench.progress import duration

    configs, prompts = plan["configs"], plan["prompts"]
    # Few-shot examples are shown once.
    common = os.path.commonprefix(prompts).rpartition("\n")[0]  # noqa: RUF071 (these are no paths)
    for number, (text, expected, check) in enumerate(
        zip(prompts, plan["expected"], plan["checks"], strict=True), 1
    ):
        say(f"Prompt {number}, as the model gets it{' in ' + configs[0] if len(configs) > 1 else ''}:")
        if number > 1 and common.count("\n") > 2:
            say(f"  ({common.count(chr(10)) + 1} lines as in prompt 1, then)")
            text = text[len(common) + 1 :]
        say("\n".join(f"  | {line}" for line in text.split("\n")))
        if check and plan["mode"] != "likelihood":
            answer = (
                "" if expected is None else f", against {textwrap.shorten(expected, 80, placeholder='...')!r}"
            )
            say(f"  Checked by {check}{answer}.")
        say("")
    more = f" and {len(configs) - SHOWN_CONFIGS} more" if configs[SHOWN_CONFIGS:] else ""
    say(f"Configurations: {'; '.join(configs[:SHOWN_CONFIGS])}{more}")
    say(f"{count(plan['trials'], 'trials')} in {plan['mode']} mode. {plan['terms']}")
    estimate = plan["estimate"]
    if estimate["seconds"] is None:
        remedy = " A short run in latency mode, such as with --limit 1, stores some."
    else:
        remedy = ""
    say(time_sentence(estimate["seconds"], estimate["untimed"], plan["mode"]) + remedy)
    if plan["judge_seconds"] is not None:
        say(f"The judge works, and adds about {duration(plan['judge_seconds'])}.")
    if estimate["suggests_throughput"]:
        say(throughput_advice(estimate["throughput_seconds"]))
    say("Nothing was run or stored.")
