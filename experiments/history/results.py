"""Stored trials as flat rows, and as a study for statistics and charts."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from experiments.analysis.study import BEAMS, Study
from experiments.history import store
from experiments.history.configs import chosen_configs
from experiments.history.origins import with_origins
from experiments.history.rescoring import update_scores
from experiments.metrics.columns import CUT_OFF, MEASURED
from experiments.metrics.measures import AtK
from experiments.metrics.metric import METRICS
from experiments.metrics.scoring import SCORER
from experiments.spec.prompts.prompt import Prompt
from storage import environments, experiments, trial_columns, trials, votes
from storage.database import Database
from storage.records import ConfigRecord, ExperimentRecord, TrialRecord

Row = dict[str, Any]

# fmt: off
_FIRST = (
    "experiment", "trial", "config", "prompt", "prompt_index", "turn", "seed", "sampler_seed", "repeat",
    "status", "error", "finish_reason", "text", "expected", "check", "total_ms", "ttft_ms", "ms_per_token",
    "tokens_per_s", "perplexity", "rep_4",
)
_LAST = (
    *(measure.name for measure in MEASURED), "disturbed", "worker", "round", "rope_calls", "rope_device",
    "thread_cpus", "runtime_cpus", "forgotten_turns", "score_errors", "judge", "judge_sha256", "machine",
    "model_sha256", "settings", "prompt_token_ids", "token_ids", "logprobs", "token_ms", "beams",
    "experiment_uuid", "trial_uuid", "answer", "reasoning", "extracted", "columns", "rope_layers",
    "embedder", "embedder_sha256", "prefill_cpus", "cpu_moe_layers", "lora_weights", "lora_sha256",
)
# fmt: on


def columns(db: Database, experiment_ids: Sequence[int]) -> list[str]:
    """The keys of every row of these experiments."""
    if len(experiment_ids) > 1:
        _updated(db, experiment_ids)  # As their rows will be, which may add scores.
    scores = [name for number in experiment_ids for name in trials.score_names(db, number)]
    return list(dict.fromkeys([*_FIRST, *scores, *_LAST]))


def rows(db: Database, experiment_id: int, without: Sequence[str] = (), **equal: int | str) -> Iterator[Row]:
    """A row for each trial that has ended, in flat memory. See `storage.trials.stream` for the filters."""
    record = store.find(db, experiment_id)
    prompts = store.experiment_of(db, record).prompts
    configs, described = experiments.configurations(db, record.id), environments.of_experiment(db, record.id)
    blank = dict.fromkeys(columns(db, [record.id]))
    for trial in trials.stream(db, record.id, ("tree", "token_details", *without), **equal):
        if trial.outcome.status != "planned":
            if trial.outcome.environment and trial.outcome.environment not in described:
                described = environments.of_experiment(db, record.id)  # The job is still running.
            environment = described.get(trial.outcome.environment or "", {})
            yield blank | _row(
                record, configs[trial.key.config], prompts[trial.key.prompt_index], trial, environment
            )


def _row(
    record: ExperimentRecord,
    config: ConfigRecord,
    prompt: Prompt,
    trial: TrialRecord,
    environment: dict[str, Any],
) -> Row:
    key, outcome, evidence = trial.key, trial.outcome, trial.outcome.evidence or {}
    metrics = outcome.metrics or {}
    own = {
        **(outcome.measures or {}),
        **key._asdict(),
        "experiment": record.id,
        "experiment_uuid": record.uuid,
        "trial": trial.id,
        "trial_uuid": trial.uuid,
        "config": config.name,
        "settings": config.settings | evidence.get("resolved", {}),
        "prompt": prompt.turns[key.turn] if prompt.turns else prompt.label,
        "expected": prompt.expected,
        "check": prompt.check,
        "machine": environment.get("machine", {}).get("id"),
        "model_sha256": environment.get("model", {}).get("sha256"),
        "judge": evidence.get("judge", {}).get("model"),
        "judge_sha256": evidence.get("judge", {}).get("sha256"),
        "embedder": evidence.get("embedder", {}).get("model"),
        "embedder_sha256": evidence.get("embedder", {}).get("sha256"),
        "score_errors": evidence.get("score_errors") or None,
        **{
            name: evidence.get(name)
            for name in ("rope_device", "thread_cpus", "runtime_cpus", "forgotten_turns", "rope_layers")
        },
        **{name: evidence.get(name) for name in ("prefill_cpus", "cpu_moe_layers", "lora_weights")},
        "lora_sha256": environment.get("other_models", {}).get("lora", {}).get("sha256"),
        **{name: value for name, value in vars(outcome).items() if name in _FIRST or name in _LAST},
        "answer": outcome.reply,
        "cut_off": int(outcome.finish_reason in CUT_OFF) if outcome.finish_reason else None,
        "columns": prompt.columns,
    }
    return metrics | own


def chosen_rows(
    db: Database, experiment_ids: Sequence[int], only: Collection[str] = (), without: Sequence[str] = ()
) -> Iterator[Row]:
    """The rows of those configurations, under those names."""
    if warning := _outdated_rows(db, experiment_ids):
        logging.getLogger(__name__).warning(warning)
    chosen = chosen_configs(db, experiment_ids, only)
    for number in experiment_ids:
        own = experiments.configurations(db, number)
        names = {own[position].name: config.name for (of, position), config in chosen.items() if of == number}
        yield from (
            row | {"config": names[row["config"]]}
            for row in rows(db, number, without)
            if row["config"] in names
        )


def study(
    db: Database, experiment_ids: Sequence[int | str], only: Collection[str] = (), baseline: str | None = None
) -> Study:
    """All are compared with `baseline`. Without one, each keeps its experiment's, or gets the first."""
    from experiments.history.stored_study import load

    def current(ids: Sequence[int | str]) -> Study:
        reason = _updated(db, ids)
        return _without_verdicts(load(db, ids), reason) if reason else load(db, ids)

    whole = current(experiment_ids)
    chosen = whole.select(only, baseline) if only or baseline else whole
    return with_origins(db, chosen, lambda number: current([number]))


def _outdated_rows(db: Database, experiment_ids: Sequence[int]) -> str:
    """One experiment's rows are given as stored. Several are there to be compared, and are updated first."""
    if len(experiment_ids) > 1:
        return _updated(db, experiment_ids)
    return "".join(
        f"The scores of experiment {number} are another version's: `workbench compare {number}` updates them."
        for number in experiment_ids
        if trial_columns.prompts_of_other_scorers(db, number, SCORER)
    )


def _updated(db: Database, experiment_ids: Sequence[int | str]) -> str:
    """Returns why some scores are still another scorer's."""
    reasons = [update_scores(db, store.find(db, each)) for each in experiment_ids]
    return " ".join(filter(None, reasons))


def _without_verdicts(loaded: Study, reason: str) -> Study:
    most = max(loaded.trials["seed"].nunique(), loaded.trials[BEAMS].max())
    tries = [AtK(voted, k).measure.name for k in range(1, most + 1) for voted in (False, True)]
    return replace(
        loaded, withheld={**loaded.withheld, **dict.fromkeys([*METRICS.built_in(), *tries], reason)}
    )


def vote_rows(db: Database, experiment_ids: Sequence[int], only: Collection[str] = ()) -> Iterator[Row]:
    """Each vote between two of these configurations, with the prompt and both outputs."""
    cast = votes.touching(db, experiment_ids)
    voted = {uuid for vote in cast for uuid in (vote.left, vote.right)}
    chosen = chosen_rows(db, experiment_ids, only, (*trials.BULKY, "token_ids")) if cast else ()
    known = {row["trial_uuid"]: row for row in chosen if row["trial_uuid"] in voted}
    for vote in cast:
        if vote.left in known and vote.right in known:
            sides = {"left": known[vote.left], "right": known[vote.right]}
            row = {name: sides["left"][name] for name in ("prompt", "turn", "seed")}
            row |= {side: own["config"] for side, own in sides.items()}
            row |= {"winner": vote.winner, "preferred": row.get(vote.winner)}
            row |= {name: value for name, value in vars(vote).items() if name not in row}
            details = ("experiment", "trial", "trial_uuid", "text")
            yield row | {f"{side}_{name}": own[name] for side, own in sides.items() for name in details}
