"""A stored search: what was asked for, its candidates' scores, and the experiment that confirms it."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from experiments.analysis.candidates import Candidate, Search
from experiments.analysis.study import Study
from experiments.errors import InputError
from experiments.history import store
from experiments.metrics.measures import at_k, known_measures, stored_measure
from experiments.spec.expansion import trials_per_configuration
from experiments.spec.experiment import Experiment
from storage import experiments, growth
from storage.database import Database
from storage.records import ExperimentRecord


def tuned_name(method: str) -> str:
    """What a method's winner is called in the confirmation. It leaves room for a number."""
    return f"{method[:180]} tuned"


def as_written(db: Database, record: ExperimentRecord) -> Experiment:
    """What would start this experiment again: for a search, the one with `tune` and all the prompts."""
    if (request := growth.request_of(db, record.id)) is None:
        return store.experiment_of(db, record)
    return Experiment.stored(request, f"experiment {record.id}")


def confirmation_of(db: Database, search: ExperimentRecord) -> ExperimentRecord | None:
    number = growth.confirmations(db, [search.uuid]).get(search.uuid)
    return None if number is None else store.find(db, number)


def search_of(db: Database, record: ExperimentRecord) -> ExperimentRecord | None:
    """The record itself if it is a search, or else the search that it confirms, if that is stored here."""
    if record.kind == "search":
        return record
    found = experiments.find(db, record.confirms) if record.confirms else None
    return found if found and found.kind == "search" else None


def result_of(db: Database, record: ExperimentRecord) -> ExperimentRecord:
    """What to report: a search's confirmation once it has one, and any other experiment itself."""
    return (confirmation_of(db, record) if record.kind == "search" else None) or record


def scored(db: Database, search: ExperimentRecord, study: Study) -> Search:
    """`study` is the whole of the search's own."""
    from experiments.analysis.comparison import compare

    tune, searching = as_written(db, search).tune, store.experiment_of(db, search)
    assert tune is not None
    done = Counter(study.trials.loc[study.trials["status"] == "ok", "config"].tolist())
    tried = at_k(tune.metric)
    measure = tried.measure if tried else known_measures().get(tune.metric) or stored_measure(tune.metric)
    rows = defaultdict(list)
    # No trial may have a metric yet, as before the judge has run.
    with suppress(InputError):
        # Estimates alone: with no baseline there is nothing to test.
        apart = replace(study, configs=[replace(config, baseline=None) for config in study.configs])
        comparison = compare(apart, tune.metrics)
        measure = comparison.measures[tune.metric]
        for row in comparison.rows:
            rows[row.config, row.metric].append(row)
    candidates, trials_each = [], trials_per_configuration(searching)
    for config in study.configs:
        own = [rows[config.name, metric] for metric in tune.metrics]
        if done[config.name] < trials_each or not all(own) or any(row.left_out for row in own[0] + own[-1]):
            candidates.append(Candidate(config.name, config.family, config.point))
            continue
        # Latency has a row for each machine. Every candidate of a batch ran on each alike.
        score, *second = (fmean([row.estimate for row in each], [row.n for row in each]) for each in own)
        low, high = (own[0][0].low, own[0][0].high) if len(own[0]) == 1 else (None, None)
        bounded, excess = (second[0], tune.bound.excess(second[0])) if tune.bound else (None, 0.0)
        noisy = any(row.degenerates for each in own for row in each)
        candidates.append(
            Candidate(config.name, config.family, config.point, score, low, high, bounded, excess, noisy)
        )
    bound, prompts = str(tune.bound or ""), len(searching.prompts)
    return Search(search.id, measure, tune.maximize is not None, bound, tune.budget, prompts, candidates)
