import io
import shutil

import pytest

from experiments.analysis.comparison import compare
from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.history import bundle, extensions, results, store
from experiments.jobs.extend import ExtendJob, plan_addition
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.tuning import starting
from storage import experiments, trials
from storage.database import Database
from tests.tiny_model import write_tiny_model

SAMPLED = {"samplers": [{"type": "top_k", "k": 8}, {"type": "temperature"}]}
PILOT = {
    "prompts": ["One", {"turns": ["Two", "More"]}],
    "seeds": [1],
    "configs": {"greedy": {}, "k": SAMPLED},
}
WHOLE = {
    "prompts": ["Zero, which is much the longest. " * 6, *PILOT["prompts"]],
    "seeds": [2, 1],
    "configs": PILOT["configs"] | {"beams": {"beam_width": 2}},
    "sweep": {"samplers.top_k.k": [8, 3]},
}


@pytest.fixture
def file(tiny_model):
    def load(base=None, **keys):
        return files.load(
            {"base": {"model": tiny_model, "max_tokens": 4, "threads": 1} | (base or {})} | keys
        )

    return load


@pytest.fixture
def db():
    return store.database()


def tokens(result):
    return {(row.prompt, row.seed, str(row.settings["samplers"]), row.settings["beam_width"]): row.token_ids
            for row in result.trials.itertuples()}  # fmt: skip


def added(db, number, asked):
    return plan_addition(db, store.find(db, number), asked)


def planned(db, experiment):
    job = Job.submit(db, experiment)
    job.abandon("cancelled")
    return job.id


@pytest.mark.parametrize("keys", [{}, {"mode": "throughput"}, {"mode": "throughput", "share": False}])
@pytest.mark.slow
def test_an_extension_runs_only_what_is_new_and_replays(db, file, finish, keys):
    pilot = finish(Job.submit(db, file(**PILOT | keys)))
    before = list(trials.stream(db, pilot.id))
    grown = finish(ExtendJob(db, pilot.id, file(**WHOLE)))
    after = {trial.uuid: trial for trial in trials.stream(db, pilot.id)}
    assert (grown.id, grown.status, grown.record.ok) == (pilot.id, "finished", 4 * 4 * 2)
    assert [after.pop(trial.uuid) for trial in before] == before
    assert min(trial.unit for trial in after.values()) > max(trial.unit for trial in before)
    assert [config.name for config in grown.study.configs] == [
        "greedy",
        "k",
        "k [samplers.top_k.k=3]",
        "beams",
    ]
    if not keys:
        assert tokens(grown) == tokens(finish(Job.submit(db, file(**WHOLE))))
    replayed = finish(submit_replay(db, pilot.id)).verification
    assert replayed.identical and len(replayed.trials) == 32
    assert finish(ExtendJob(db, pilot.id, file(**WHOLE))).record.total == 32


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"base": {"max_tokens": 5}},
            r"'greedy' is stored with other settings \(max_tokens was 4 and is now 5\)",
        ),
        ({"configs": {"k": SAMPLED | {"samplers.top_k.k": 9}}}, "samplers.top_k.k was 8 and is now 9"),
        ({"configs": {"k": {}}}, r'samplers was \["top_k", "temperature".* and is now \["greedy"\]'),
        ({"prompts": [{"text": "One", "expected": "1"}]}, 'expected was null and is now "1"'),
        ({"mode": "throughput"}, 'mode was "latency" and is now "throughput"'),
        ({"judge": "gpt2"}, "judge was null"),
        ({"configs": {"pair": {"workers": 2}}}, "run in rounds"),
        ({"tune": {"minimize": "rep_4", "space": {"max_tokens": [1, 2]}}}, "search of its own"),
    ],
)
def test_a_difference_is_refused_by_name(db, file, change, cause):
    number = planned(db, file(**PILOT))
    before = store.find(db, number)
    with pytest.raises(InputError, match=cause):
        ExtendJob(db, number, file(**PILOT | change))
    assert store.find(db, number) == before


def test_a_changed_or_missing_model_is_refused_and_spoils_nothing(db, file, finish, tiny_model, tmp_path):
    base = {"model": shutil.copy(tiny_model, tmp_path / "model.gguf")}
    pilot = finish(Job.submit(db, file(base, prompts=["One"], seeds=[1])))
    definition = experiments.definition(db, pilot.id)
    with pytest.raises(InputError, match=r"nowhere\.gguf"):
        finish(
            ExtendJob(db, pilot.id, file(base, prompts=["One"], configs={"b": {"model": "/nowhere.gguf"}}))
        )
    write_tiny_model(tmp_path / "new.gguf", seed=1).replace(base["model"])
    with pytest.raises(InputError, match=r"has changed .* hash was \w{12} and is now \w{12}"):
        finish(ExtendJob(db, pilot.id, file(base, prompts=["One"], configs={"short": {"max_tokens": 2}})))
    record = store.find(db, pilot.id)
    assert (record.status, record.total, experiments.definition(db, pilot.id)) == ("finished", 1, definition)
    assert record.error.startswith("The last extension was not added")


def test_a_changed_judge_is_refused(db, file, finish, tiny_model, tmp_path):
    judge = shutil.copy(tiny_model, tmp_path / "judge.gguf")
    pilot = finish(Job.submit(db, file(prompts=["One"], judge=judge)))
    assert finish(ExtendJob(db, pilot.id, file(prompts=["Two"]))).trials["judge_perplexity"].count() == 2
    write_tiny_model(tmp_path / "new.gguf", seed=1).replace(judge)
    with pytest.raises(InputError, match=r"judge\.gguf has changed"):
        finish(ExtendJob(db, pilot.id, file(prompts=["Three"])))


def test_keys_that_a_file_leaves_out_are_the_stored_ones(db, file):
    number = planned(db, file(prompts=["One"], mode="throughput", batch=3))
    (seed,) = store.experiment_of(db, store.find(db, number)).seeds
    (trial,) = added(db, number, file(prompts=["One", "Two"])).trials
    assert (trial.key.prompt_index, trial.key.seed, trial.timed) == (1, seed, False)


def test_a_file_may_hold_only_what_is_new(db, file):
    number = planned(db, file(**PILOT))
    addition = added(db, number, file(prompts=["One", "One"], configs={"short": {"max_tokens": 2}}))
    assert sorted(trial.key[:2] for trial in addition.trials) == [(2, 0), (2, 2)]
    written = expand(addition.extension.experiment)
    assert [(c.name, c.settings, c.baseline) for c in written] == [
        (c.name, c.settings, c.baseline) for c in addition.extension.configs
    ]


def test_a_stored_configuration_under_a_new_name_does_not_run_again(db, file):
    number = planned(db, file(**PILOT))
    configs = {"greedy": {}, "k 8": SAMPLED, "k 3": SAMPLED | {"samplers.top_k.k": 3}}
    addition = added(db, number, file(**PILOT | {"configs": configs}))
    assert [config.name for config in addition.extension.configs] == ["greedy", "k", "k 3"]
    assert {trial.key.config for trial in addition.trials} == {2}


def test_a_new_sweep_value_is_compared_with_the_baseline_at_that_value(db, file):
    number = planned(db, file(**PILOT, sweep={"samplers.temperature.t": [1], "max_tokens": [2]}))
    other_order = {"configs": dict(reversed(PILOT["configs"].items()))}
    sweep = {"max_tokens": [3, 2], "samplers.temperature.t": [1.0]}
    configs = added(db, number, file(**PILOT | other_order, sweep=sweep)).extension.configs
    assert [(config.settings.max_tokens, config.baseline) for config in configs[2:]] == [
        (3, "greedy [max_tokens=2]"),
        (3, "greedy [max_tokens=3]"),
    ]


def test_a_new_configuration_is_timed_on_the_pairs_that_were_timed_before(db, file):
    keys = {"prompts": list("abcdef"), "seeds": [1], "mode": "throughput", "latency_sample": 2}
    number = planned(db, file(**keys))
    before = {trial.key.prompt_index for trial in trials.stream(db, number) if trial.timed}
    more = keys | {"prompts": list("zyxwvuabcdef"), "configs": {"default": {}, "short": {"max_tokens": 2}}}
    timed = [trial.key for trial in added(db, number, file(**more)).trials if trial.timed]
    assert sorted(key[:2] for key in timed) == [(1, prompt) for prompt in sorted(before)]


def test_a_cancelled_extension_resumes(db, file, finish):
    pilot = finish(Job.submit(db, file(prompts=["One"], seeds=[1])))

    class Cancelling(Listener):
        def stored(self, done, total, seconds_left):
            if done == 2:
                store.cancel(db, pilot.id)

    stopped = finish(ExtendJob(db, pilot.id, file(prompts=list("abc"))), Cancelling())
    assert (stopped.status, stopped.record.ok, stopped.record.total) == ("cancelled", 2, 4)
    assert finish(Job.resume(db, pilot.id)).record.ok == 4


@pytest.mark.slow
def test_the_comparison_tells_of_a_second_look_and_of_separate_passes(db, file, finish):
    def notes(**options):
        return " ".join(compare(results.study(db, [number], **options)).notes)

    two = {"a": {}, "b": {"max_tokens": 3}}
    number = finish(Job.submit(db, file(prompts=["One", "Two"], seeds=[1], configs=two))).id
    assert "first look" not in notes()
    finish(ExtendJob(db, number, file(prompts=["Three"], configs=two, primary=["rep_4"])))
    assert "1 prompt was added to experiment 1 after a first look" in notes()
    assert "primary changed" in notes() and "not interleaved" not in notes()
    finish(
        ExtendJob(db, number, file(prompts=["One"], configs={"c": {"max_tokens": 2}, "d": {"heal": False}}))
    )
    assert "Latency of c, d comes from a separate pass, and was not interleaved" in notes()
    assert "not interleaved" not in notes(only=["c", "d"])


def test_too_few_samples_offers_the_extension_that_it_needs(db, file, finish):
    keys = {"seeds": [1], "configs": {"a": {}, "b": SAMPLED}, "primary": ["logprob"]}
    result = finish(Job.submit(db, file(prompts=["One", "Two"], **keys)))
    comparison = result.compare()
    (row,) = (row for row in comparison.rows if row.metric == "logprob" and row.needed)
    offer = extensions.offer(db, comparison)
    assert (offer.key, offer.has, offer.needs) == ("prompts", 2, row.needed)
    assert str(offer).endswith(f"--extend {result.id}")


@pytest.mark.slow
def test_bundles_carry_an_extension_to_a_copy_that_has_the_pilot(db, file, finish, tmp_path):
    def carry(source, target, number=1):
        bundle.write(source, number, stream := io.BytesIO())
        (path := tmp_path / "study.zip").write_bytes(stream.getvalue())
        return bundle.read(target, path)

    keys = {"seeds": [1], "mode": "throughput"}
    finish(Job.submit(db, file(prompts=["One"], **keys)))
    early, timed, diverged = (Database(tmp_path / name / "a.db") for name in ("early", "timed", "diverged"))
    for copy in (early, timed, diverged):
        carry(db, copy)
    finish(Job.resume(timed, 1, latency_sample=1))
    finish(ExtendJob(diverged, 1, file(prompts=["Other"])))
    finish(ExtendJob(db, 1, file(prompts=["One", "Two"], configs={"default": {}, "k": SAMPLED})))

    assert carry(early, db) == (1, False, 0)
    assert carry(db, timed) == (1, False, 3)
    assert carry(timed, early) == (1, False, 4)
    for copy in (timed, early):
        assert experiments.definition(copy, 1) == experiments.definition(db, 1)
        assert [str(step) for step in extensions.steps(copy, store.find(copy, 1))] == [
            "1 prompt, 1 configuration"
        ]
    assert finish(submit_replay(early, 1)).verification.identical
    with pytest.raises(InputError, match="each copy was extended in its own way"):
        carry(db, diverged)


def test_leave_to_run_code_is_stored_only_by_a_job_that_runs(db, file, finish):
    """A shared server may still refuse the job, and must be able to see what it asks for."""
    number = planned(db, file(prompts=["One"]))
    for job in (
        lambda: ExtendJob(db, number, file(prompts=["Two"], run_code=True)),
        lambda: starting.resume(db, number, run_code=True),
    ):
        (refused := job()).abandon("failed", "refused")
        assert refused.run_code and not experiments.definition(db, number)["run_code"]
    finish(job())
    assert experiments.definition(db, number)["run_code"] is True
