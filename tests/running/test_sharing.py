"""Shared groups as whole jobs."""

import subprocess
import sys

import gguf
import pytest

from experiments.children.control import Control, Listener
from experiments.engine.files.quantize import quantize
from experiments.errors import Cancelled, InputError
from experiments.execution.work import work_of
from experiments.history import savings, store
from experiments.jobs import replay
from experiments.jobs.job import Job
from experiments.spec import files, planning
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from experiments.worker.messages import GroupLimits, Preflight
from storage import experiments, trials
from storage.records import Outcome
from tests.decoding.templates import CHANNELS
from tests.families.models import write_family
from tests.tiny_model import write_tiny_model

PREFIX = "Q: 1 + 1?\nA: 2\n\n" * 5
STUDY = {
    "prompts": [PREFIX + "Q: 2 + 2?", "Other", PREFIX + "Q: 3 + 3?", {"turns": ["Hi", "Go on", "More"]}],
    "seeds": [1, 2],
    "configs": {
        "greedy": {},
        "short": {"max_tokens": 5},
        "sampled": {"samplers": [{"type": "top_k", "k": 2}]},
        "beams": {"beam_width": 2},
        "other base": {"rope_freq_base": 500},
    },
}


def tokens(result):
    return result.trials.set_index(["config", "prompt_index", "seed", "turn"]).token_ids.to_dict()


@pytest.mark.slow
def test_a_shared_study_gives_the_tokens_of_latency_mode_and_says_what_it_saved(run):
    shared, timed = run(**STUDY, mode="throughput"), run(**STUDY)
    assert shared.status == "finished"
    assert tokens(shared) == tokens(timed) == tokens(run(**STUDY, mode="throughput", share=False))

    db = store.database()
    work = trials.shared_work(db, shared.id)
    prompts = [(row.config == "other base", *row.prompt_token_ids) for row in shared.trials.itertuples()]
    assert work["prompt_tokens"] == sum(len(prompt) - 1 for prompt in prompts)
    # Fewer than the distinct ones, since a reply is in the cache already when the next turn reads it.
    assert work["prompt_tokens_evaluated"] < len(
        {each[:end] for each in prompts for end in range(2, len(each) + 1)}
    )
    assert work["steps_evaluated"] < work["steps"] / 1.5
    assert savings.sentence(db, shared.id).startswith(
        f"Sharing saved {work['prompt_tokens'] - work['prompt_tokens_evaluated']:,} of "
    )
    assert savings.sentence(db, timed.id) is None


@pytest.mark.slow
def test_a_resume_and_a_replay_round_as_the_run_did(run, finish, tiny_model, tmp_path):
    quantize(tiny_model, tmp_path / "q4.gguf", gguf.LlamaFileType.MOSTLY_Q4_0, "", lambda *_: None)
    first = run({"model": str(tmp_path / "q4.gguf")}, **STUDY, mode="throughput", batch=2)
    db = store.database()

    def logprobs(experiment):
        return [trial.outcome.logprobs for trial in trials.stream(db, experiment)]

    before = logprobs(first.id)
    assert logprobs(finish(replay.submit_replay(db, first.id)).id) == before
    lost = [trial.id for trial in trials.stream(db, first.id)][::7]
    trials.revise(db, {trial: vars(Outcome("planned")) for trial in lost})
    experiments.change(db, first.id, ok=first.record.ok - len(lost))
    assert finish(Job.resume(db, first.id)).status == "finished"
    assert logprobs(first.id) == before


def test_a_resume_with_nothing_to_do_reads_no_trial_and_loads_no_model(run, monkeypatch):
    done = run(mode="throughput")
    for name in ("stream", "reopen", "unfinished_units", "unfinished_configs"):
        monkeypatch.delattr(trials, name)
    assert Job.resume(store.database(), done.id).run(None, None).status == "finished"


def planned_work(limits, lengths=100, **keys):
    experiment = files.load({"mode": "throughput", "seeds": [1, 2, 3, 4]} | keys)
    configs = expand(experiment)
    preflight = dict.fromkeys(
        range(len(configs)), Preflight({}, lengths, limits, [lengths] * len(experiment.prompts))
    )
    units = {}
    for trial in planning.plan(experiment, configs):
        units.setdefault(trial.unit, []).append(trial.record())
    return [
        [talk.trials[0][1] for talk in work.conversations]
        for work in work_of(experiment, configs, preflight, units.values())
    ]


def test_groups_keep_equal_prefixes_together_within_the_model_s_limits():
    prompts = [f"{'AB'[number % 2] * 95}{number:05}" for number in range(12)]
    found = planned_work(
        GroupLimits(2600, 256), prompts=prompts, base={"samplers": "llama.cpp", "max_tokens": 100}
    )
    assert [sorted({key.prompt_index for key in group}) for group in found] == [
        [0, 2, 4, 6, 8, 10],
        [1, 3, 5, 7, 9, 11],
    ]
    slow = planned_work(GroupLimits(1, 256), prompts=prompts, base={"samplers": "llama.cpp"})
    assert list(map(len, slow)) == [8] * 6
    few = planned_work(GroupLimits(10**6, 3), prompts=prompts, base={"samplers": "llama.cpp"})
    assert max(map(len, few)) == 3 and sum(map(len, few)) == 48


def test_only_configurations_with_the_same_forward_pass_share_a_group():
    sweep = {"max_tokens": [4, 8], "kv_type": ["f16", "q8_0"], "threads": [1, 2]}
    assert [
        len({key.config for key in group})
        for group in planned_work(GroupLimits(10**6, 256), prompts=["a"], sweep=sweep)
    ] == [2] * 4


def test_a_definition_stored_without_share_keeps_the_first_release_s_plan():
    definition = {"prompts": ["a"], "mode": "throughput"}
    assert Experiment.parse(definition).share and not Experiment.stored(definition).share


PLUGIN = """
import os
import workbench

class Fragile(workbench.Sampler):
    fault: str = ""

    def apply(self, candidates, step):
        if len(step.tokens(include_prompt=False)) == 3:
            exec(self.fault)
        return candidates
"""


@pytest.mark.slow
def test_a_plug_in_that_fails_takes_only_its_own_trials(home, tiny_model):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "fragile.py").write_text(PLUGIN)
    faults = {"sound": "", "raises": "1 / 0", "exits": "os._exit(1)"}
    configs = {"built in": {}} | {
        name: {"samplers": [{"type": "fragile", "fault": fault}]} for name, fault in faults.items()
    }
    study = {
        "prompts": ["a", "b"],
        "mode": "throughput",
        "base": {"model": str(tiny_model), "threads": 1},
        "configs": configs,
    }
    script = f"import workbench; t = workbench.run({study!r}).trials; "
    script += "print(sorted(set(t[t.status != 'ok'].config)))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "['exits', 'raises']\n"
    )


@pytest.mark.parametrize("mode", ["latency", "throughput"])
def test_checks_and_later_turns_get_the_answer_without_its_thoughts(run, tmp_path, mode):
    says = "<|channel|>analysis<|message|>Is it 5?<|channel|>final<|message|>4"
    model = str(write_tiny_model(tmp_path / "channels.gguf", template=CHANNELS))
    base = {"model": model, "forced_tokens": list(says.encode()), "max_tokens": len(says)}
    prompts = [{"turns": ["2 + 2?", "Sure?"]}, {"text": "2 + 2?", "expected": "5", "check": "contains"}]
    _, second, checked = trials.stream(store.database(), run(base, prompts=prompts, mode=mode).id)
    assert b"assistant\n4\nuser" in bytes(token for token in second.outcome.prompt_token_ids if token < 256)
    assert (checked.outcome.reasoning, checked.outcome.answer, checked.outcome.text) == (
        "Is it 5?",
        "4",
        says,
    )
    assert checked.outcome.metrics["correct"] == 0


def test_planning_reports_its_progress_and_can_be_cancelled():
    heard = []

    class Progress(Listener):
        def progress(self, message, fraction=None):
            heard.append((message, fraction))

    experiment, db = files.load({"prompts": ["a"], "seeds": list(range(20_000))}), store.database()
    with pytest.raises(Cancelled):
        Job.submit(db, experiment, control=Control(Progress(), lambda: bool(heard)))
    assert heard == [("Planning 20,000 trials", 0.25)]
    assert store.search(db) == []


@pytest.mark.parametrize("keys", [{}, {"mode": "throughput"}, {"mode": "throughput", "share": False}])
def test_each_prompt_s_own_schema_holds_its_output(run, keys):
    prompts = [{"text": "Same", "columns": {"form": {"const": word}}} for word in ("yes", "no")]
    base = {"samplers": [{"type": "json_schema", "column": "form"}, {"type": "greedy"}]}
    found = run(base, prompts=prompts, sweep={"beam_width": [1, 2]}, **keys).trials
    assert sorted(zip(found.prompt_index, found.text, strict=True)) == [(0, '"yes"')] * 2 + [(1, '"no"')] * 2
    with pytest.raises(InputError, match=r"prompt 3: .*form"):
        run(base, prompts=[*prompts, "No column"], **keys)


def test_prompts_of_token_ids_share_their_prefix(run):
    prompts = [{"tokens": [65, 66, 67]}, {"tokens": [65, 66, 68]}]
    found = run({"template": "raw"}, prompts=prompts, mode="throughput")
    assert trials.shared_work(store.database(), found.id)["prompt_tokens_evaluated"] == 4


def test_searches_on_a_recurrent_model_share_their_prompts_at_any_batch(run, tmp_path):
    base = {"model": str(write_family(tmp_path / "m.gguf", "Mamba-2")), "template": "raw", "beam_width": 4}
    found = run(base, prompts=["Once upon a", "Once upon b"], mode="throughput", batch=1)
    assert trials.shared_work(store.database(), found.id)["prompt_tokens_evaluated"] == 12


def test_long_searches_go_one_to_a_group_and_reserve_room_for_one():
    limits = GroupLimits(20_000, 256)
    found = planned_work(limits, prompts=["a", "b", "c"], base={"beam_width": 64, "max_tokens": 4000})
    assert [{key.prompt_index for key in group} for group in found] == [{0}, {1}, {2}]
    assert limits.largest(256_100, 64, 32, 12).cells == 256_100
