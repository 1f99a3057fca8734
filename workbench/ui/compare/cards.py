"""Outputs side by side: every configuration's for one prompt, and two where they differ most."""

import numpy as np

from experiments.analysis.differences import differences
from experiments.analysis.samples import samples_of
from experiments.analysis.slices import split
from experiments.analysis.tags import codes, firsts
from experiments.errors import InputError
from workbench.charts import outputs
from workbench.charts.text import shorten
from workbench.ui.kit.panel import Fields, Reply, macros
from workbench.ui.kit.selection import config_names, on_screen
from workbench.ui.shell import Shell, link

PROMPTS_A_PAGE = 3
MOST_IN_THE_MENU = 400


def _inspect(trial: int) -> str:
    return link("inspect", trial=trial)


def why(shell: Shell, fields: Fields) -> Reply:
    """`why` is a configuration's key, a metric and a slice's place, with ~ between. `cell` is a new one."""
    selection, chosen = on_screen(shell.db, fields), fields.get("cell", fields["why"])
    key, metric, place = [*chosen.split("~"), "", ""][:3]
    page = 1 if "cell" in fields else fields.whole("why_page") or 1
    study, within = selection.study, ""
    parts = list(split(study, fields["by"]).items()) if place and fields["by"] else []
    if place in map(str, range(len(parts))):
        within, study = parts[int(place)]
    config = config_names(selection.db, selection.ids).get(key)
    closed = Reply({"why": ""}, address={"why": "", "why_page": ""})
    if config is None or (place and not within):
        return closed
    try:
        found = differences(study, config, metric, PROMPTS_A_PAGE, (page - 1) * PROMPTS_A_PAGE)
    except InputError:
        if "cell" in fields:
            raise
        return closed  # It belonged to what was chosen before.
    html = macros("compare/tab").why(
        found,
        within and f"{fields['by']}: {within}",
        outputs.STYLE + outputs.largest_differences(study, found, _inspect),
        chosen,
        page,
        page * PROMPTS_A_PAGE < found.shared,
    )
    return Reply(
        {"why": html}, address={"why": chosen, "why_page": str(page) if page > 1 else ""}, show="why"
    )


def side_by_side(shell: Shell, fields: Fields) -> Reply:
    """`prompt` counts the prompts and turns from 1. One that is not there gives way to the first."""
    study = on_screen(shell.db, fields).study
    keys = ["experiment", "prompt_index", "turn"]
    trials = samples_of(study).trials[[*keys, "prompt", "seed"]]
    if trials.empty:
        return Reply({"outputs": ""})
    entry = codes(*(trials[name] for name in keys))
    listed = trials.assign(entry=entry)[firsts(entry)].sort_values(keys)
    # Experiments pair by text, unless one has a text twice, as later turns of its conversations may.
    alike = listed.groupby(["experiment", "prompt", "turn"])["prompt_index"].transform("nunique")
    listed = listed.assign(conversation=listed["prompt_index"].where(alike > 1, -1))
    listed["case"] = listed.groupby(["prompt", "turn", "conversation"], sort=False).ngroup() + 1
    one_each = listed.drop_duplicates("case").set_index("case")[["prompt", "turn", "conversation"]]
    cases = {case: rest for case, *rest in one_each.itertuples()}
    case = asked if (asked := fields.whole("prompt") or 1) in cases else 1
    prompt, turn, conversation = cases[case]
    own = np.isin(entry, listed.loc[listed["case"] == case, "entry"])
    seeds = {str(seed): seed for seed in trials.loc[own, "seed"]}
    seed = seeds.get(fields["seed"], next(iter(seeds.values())))
    cards = outputs.side_by_side(
        study, prompt, seed, turn, None if conversation < 0 else conversation, _inspect
    )
    # Lines that all prompts start with, such as examples, do not tell them apart.
    first, last = one_each["prompt"].min(), one_each["prompt"].max()
    common = first.rfind("\n", 0, outputs.shared_start(first, last)) + 1 if first != last else 0
    labels = {
        position: f"{position}. " + f"Turn {turn + 1}: " * bool(turn) + shorten(text[common:], 110)
        for position, (text, turn, _) in cases.items()
        if abs(position - case) <= MOST_IN_THE_MENU // 2 or position % (len(cases) // 20 + 1) == 1
    }
    return Reply(
        {"outputs": macros("compare/tab").outputs(labels, case, len(cases), seeds, seed, prompt, cards)},
        address={"prompt": str(case) if case > 1 else "", "seed": str(seed) if len(seeds) > 1 else ""},
    )
