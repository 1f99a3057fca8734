"""The outputs of every configuration for one prompt and seed."""

from experiments.analysis.samples import samples_of
from workbench.charts import outputs
from workbench.charts.text import shorten
from workbench.ui.kit.panel import Fields, Reply, macros
from workbench.ui.kit.selection import on_screen
from workbench.ui.shell import Shell, link


def side_by_side(shell: Shell, fields: Fields) -> Reply:
    """`prompt` counts the prompts and turns from 1. One that is not there gives way to the first."""
    study = on_screen(shell.db, fields).study
    trials = samples_of(study).trials.sort_values(["experiment", "prompt_index", "turn"])
    if trials.empty:
        return Reply({"outputs": ""})
    # Experiments pair by text, unless one has a text twice, as later turns of its conversations may.
    alike = trials.groupby(["experiment", "prompt", "turn"])["prompt_index"].transform("nunique")
    trials = trials.assign(conversation=trials["prompt_index"].where(alike > 1, -1))
    trials["case"] = trials.groupby(["prompt", "turn", "conversation"], sort=False).ngroup() + 1
    firsts = trials.drop_duplicates("case").set_index("case")[["prompt", "turn", "conversation"]]
    cases = {case: rest for case, *rest in firsts.itertuples()}
    case = asked if (asked := fields.whole("prompt") or 1) in cases else 1
    prompt, turn, conversation = cases[case]
    seeds = {str(seed): seed for seed in trials.loc[trials["case"] == case, "seed"]}
    seed = seeds.get(fields["seed"], next(iter(seeds.values())))
    cards = outputs.side_by_side(
        study,
        prompt,
        seed,
        turn,
        None if conversation < 0 else conversation,
        lambda trial: link("inspect", trial=trial),
    )
    labels = {
        position: (f"Turn {turn + 1}: " if turn else "") + shorten(text, 110)
        for position, (text, turn, _) in cases.items()
    }
    return Reply(
        {"outputs": macros("compare/tab").outputs(labels, case, seeds, seed, prompt, cards)},
        address={"prompt": str(case) if case > 1 else "", "seed": str(seed) if len(seeds) > 1 else ""},
    )
