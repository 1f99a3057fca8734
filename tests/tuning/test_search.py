import io
import itertools
import os
import signal

import pytest

from experiments.children.control import Listener
from experiments.children.process import Child
from experiments.errors import InputError, TrialError
from experiments.history import bundle, searches, store
from experiments.jobs.extend import ExtendJob
from experiments.jobs.replay import submit_replay
from experiments.tuning import starting
from experiments.worker.messages import GenerateGroup
from storage import experiments, trials
from storage.database import Database
from workbench.result import Result


def everything(db, result):
    """All that a search and its confirmation chose and generated."""
    return [
        (
            experiments.configurations(db, number),
            [(t.key, t.outcome.token_ids) for t in trials.stream(db, number)],
        )
        for number in (searches.search_of(db, result.record).id, result.id)
    ]


def carry(source, number, target, folder):
    bundle.write(source, number, stream := io.BytesIO())
    (path := folder / "search.zip").write_bytes(stream.getvalue())
    return bundle.read(target, path)


@pytest.mark.slow
def test_winners_are_chosen_on_some_prompts_and_reported_on_the_others(db, file, finish):
    asked = file()
    result = finish(starting.submit(db, asked))
    search = Result(db, searches.search_of(db, result.record).id)
    assert (result.status, search.status) == ("finished", "finished")
    assert (result.record.kind, search.record.kind) == ("experiment", "search")

    seen, judged = set(search.trials["prompt"]), set(result.trials["prompt"])
    assert len(seen) == len(judged) == 3 and seen | judged == {prompt.text for prompt in asked.prompts}
    assert {prompt.text for prompt in store.experiment_of(db, search.record).prompts} == seen
    assert sorted(config.family for config in search.study.configs) == ["plain"] * 4 + ["top-k"] * 4
    # Candidates share batches, and the confirmation is timed as the file asks.
    assert len({trial.unit for trial in trials.stream(db, search.id)}) == 2
    assert result.trials["total_ms"].notna().all()

    configs = {config.name: config for config in result.study.configs}
    assert list(configs) == ["plain", "greedy", "plain tuned", "top-k tuned"]
    assert [config.baseline for config in configs.values()] == [None, "plain", "plain", "plain"]
    means = search.trials.groupby("config")["logprob"].mean()
    for method in ("plain", "top-k"):
        own = [config for config in search.study.configs if config.family == method]
        assert configs[f"{method} tuned"].settings == max(own, key=lambda c: means[c.name]).settings
    assert f"The result, on held-out prompts, is experiment {result.id}" in str(search.compare())
    assert "a budget of 4 candidates" in str(result.compare())
    assert "same score" not in str(result.compare())

    lines = [trace for trace in result.chart("tuning").data if trace.mode == "lines"]
    assert [(line.name, list(line.y)) for line in lines] == [
        (
            method,
            pytest.approx(
                means[[c.name for c in search.study.configs if c.family == method]].cummax().tolist()
            ),
        )
        for method in ("plain", "top-k")
    ]
    for each in (search, result):
        assert finish(submit_replay(db, each.id)).verification.identical


@pytest.mark.slow
def test_a_result_says_so_when_every_candidate_tied(db, file, finish):
    result = finish(starting.submit(db, file({"maximize": "n_tokens"})))
    assert "All 4 candidates of top-k had the same score" in str(result.compare())


@pytest.mark.slow
@pytest.mark.parametrize("commits", [4, 6])
def test_a_stopped_search_resumes_to_the_same_result_here_or_from_its_bundle(
    db, file, finish, tmp_path, commits
):
    class Killing(Listener):
        left = commits

        def stored(self, done, total, seconds_left):
            self.left -= 1
            if not self.left:
                raise KeyboardInterrupt

    whole = everything(db, finish(starting.submit(db, file())))
    job = starting.submit(db, file())
    with pytest.raises(KeyboardInterrupt):
        finish(job, Killing())
    assert store.find(db, job.id).status == "interrupted"
    other = Database(tmp_path / "other" / "a.db")
    number = carry(db, job.id, other, tmp_path).experiment
    result = finish(starting.resume(other, number))
    assert everything(other, result) == whole

    home = carry(other, result.id, db, tmp_path).experiment
    assert everything(db, Result(db, home)) == whole
    assert (store.find(db, job.id).status, store.find(db, home).status) == ("finished", "finished")
    assert finish(starting.resume(db, job.id)).id == home


def test_cancelling_the_search_stops_its_confirmation(db, file, finish):
    job = starting.submit(db, file({"budget": 1}))

    class Cancelling(Listener):
        def progress(self, message, fraction=None):
            if message.startswith("Confirming"):
                store.cancel(db, job.id)

    stopped = finish(job, Cancelling())
    assert (stopped.status, store.find(db, job.id).status) == ("cancelled", "cancelled")
    assert stopped.id != job.id and stopped.record.ok < stopped.record.total
    assert finish(starting.resume(db, job.id)).status == "finished"


def test_the_winner_keeps_the_bound_and_a_bound_that_none_keeps_is_an_error(db, file, finish):
    tune = {"space": {"max_tokens": [1, 2, 3]}, "bound": {"metric": "n_tokens", "at_least": 2}}
    result = finish(starting.submit(db, file(tune, configs={})))
    assert [config.settings["max_tokens"] for config in result.study.configs] == [4, 2]
    assert len(experiments.configurations(db, result.id - 1)) == 3
    (winner,) = (
        row for row in result.search.trials.itertuples() if (row.n_tokens, row.prompt_index) == (2, 0)
    )
    trials.revise(db, {winner.trial: {"status": "failed", "error": "it broke"}})
    assert Result(db, result.id).study.search().best("default").point == {"max_tokens": 3}
    tune["bound"]["at_least"] = 9
    with pytest.raises(
        InputError, match="no candidate of default kept n_tokens at least 9: the nearest had 3"
    ):
        finish(starting.submit(db, file(tune, configs={})))


def test_a_confirmation_grows_only_by_prompts_that_the_search_never_saw(db, file, finish):
    result = finish(starting.submit(db, file({"budget": 1})))
    more = file({"budget": 1}, prompts=[f"Day {number}" for number in range(8)])
    with pytest.raises(InputError, match=f"extend its confirmation, experiment {result.id}"):
        ExtendJob(db, result.id - 1, more)
    with pytest.raises(InputError, match="differ from those of search"):
        ExtendJob(db, result.id, file({"budget": 2}))
    judged = set(result.trials["prompt"])
    grown = finish(ExtendJob(db, result.id, more))
    assert set(grown.trials["prompt"]) == judged | {"Day 6", "Day 7"} and grown.record.ok == 5 * 4
    assert all(bool(config.tuned) == config.name.endswith(" tuned") for config in grown.study.configs)
    assert not grown.study.warnings
    store.delete(db, result.id - 1)
    body = more.model_copy(
        update={
            key: getattr(store.experiment_of(db, grown.record), key)
            for key in ("base", "configs", "sweep", "tune")
        }
    )
    with pytest.raises(InputError, match="cannot be shown to be held out"):
        ExtendJob(db, result.id, body)
    assert "2 of the prompts" in Result(db, result.id).study.warnings[0]


@pytest.mark.slow
def test_a_killed_worker_does_not_change_the_search(db, file, finish, monkeypatch):
    whole = everything(db, finish(starting.submit(db, file())))
    ask, groups = Child.ask, itertools.count(1)

    def killing(child, request, *arguments):
        # The first group is killed twice, and a later one once.
        if isinstance(request, GenerateGroup) and next(groups) in (1, 2, 4):
            os.kill(child.pid, signal.SIGKILL)
        return ask(child, request, *arguments)

    monkeypatch.setattr(Child, "ask", killing)
    result = finish(starting.submit(db, file()))
    assert next(groups) > 5 and result.search.record.failed == 0
    assert everything(db, result) == whole


def test_a_candidate_that_always_fails_is_given_up_and_the_result_says_so(db, file, finish, monkeypatch):
    ask, attempts = Child.ask, []

    def failing(child, request, *arguments):
        if isinstance(request, GenerateGroup) and any(
            setup.settings["max_tokens"] == 2 for setup in request.setups.values()
        ):
            attempts.append(request)
            raise TrialError("it broke")
        return ask(child, request, *arguments)

    monkeypatch.setattr(Child, "ask", failing)
    tune = {"space": {"max_tokens": [1, 2, 3]}, "at_once": 1}
    result = finish(starting.submit(db, file(tune, configs={})))
    assert (result.status, len(attempts)) == ("finished", 3)
    assert "3 trials of that search failed" in " ".join(result.compare().notes)
