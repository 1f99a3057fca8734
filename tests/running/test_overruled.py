import pytest

import workbench
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.extend import plan_addition
from experiments.jobs.job import Job
from experiments.jobs.outline import outline
from experiments.presets import catalog
from experiments.spec import files
from experiments.spec.overruled import refuse_overruled

HOT = {"samplers": [{"type": "temperature", "t": 1.5}]}
COLD = {"samplers": [{"type": "temperature", "t": 0.5}]}
IDLE = {"samplers": [{"type": "dry"}, {"type": "temperature"}, {"type": "top_k"}, {"type": "greedy"}]}
WIDE = {"configs": {"plain": {}, "wide": {"beam_width": 4}}}
T = "samplers.temperature.t"


def tuning(**space):
    return {"tune": {"minimize": "rep_4", "space": space}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (WIDE | {"sweep": {"beam_width": [1, 4]}}, r"sweep: beam_width would replace what 'wide' sets"),
        (WIDE | tuning(beam_width=[1, 2]), r"tune: beam_width would replace what 'wide' sets"),
        (
            {"configs": {"hot": HOT}, "sweep": {T: [0.5, 1]}},
            r"'hot' sets itself \(samplers.temperature.t: 1.5",
        ),
        ({"configs": {"hot": HOT}, "sweep": {"samplers": ["nucleus"]}}, "samplers would replace what 'hot'"),
        ({"base": {T: 0.3}, "configs": {"hot": HOT}}, "hot: it has 1.5"),
        (
            {"configs": {"hot": HOT, "cold": COLD}, "sweep": {T: [0.5, 1.5]}},
            "different values that 'hot' and 'cold'",
        ),
        ({"base": IDLE}, "temperature changes nothing before greedy"),
    ],
)
def test_a_setting_that_would_not_act_is_refused_before_anything_is_stored(keys, cause):
    with pytest.raises(InputError, match=cause):
        workbench.run({"prompts": ["a", "b"]} | keys)
    assert store.search(store.database()) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"base": {"beam_width": 4}, "sweep": {"beam_width": [1, 2]}},
        {"configs": {"hot": HOT}, "sweep": {T: [0.5, 1.5]}},
        {
            "base": HOT,
            "configs": {"cold": {T: 0.3}, "nucleus": {"samplers": "nucleus", "samplers.top_p.p": 0.5}},
        },
        {"configs": {"wide": {"beam_width": 4}}} | tuning(beam_width=[1, 2]),
        {"base": IDLE} | WIDE,
        {"base": {"samplers": [{"type": "temperature"}, {"type": "dry"}, {"type": "greedy"}]}},
        *(files.to_data(files.load(name)) for name in catalog.presets()),
    ],
)
def test_settings_that_act_somewhere_are_taken(keys):
    assert refuse_overruled(files.load({"prompts": ["a", "b"]} | keys)) is None


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"base": {"beam_width": 4}, "sweep": {"beam_width": [1, 2]}}, "shared value of beam_width"),
        ({"base": HOT, "sweep": {T: [0.5, 1]}}, f"shared value of {T}"),
        (
            {"configs": {"hot": HOT, "cold": COLD}} | tuning(**{T: {"low": 0.1, "high": 2}}),
            "'cold' does not run",
        ),
        ({"mode": "likelihood", "base": {"max_tokens": 3}}, "max_tokens is passed over"),
        ({"base": HOT, "sweep": {T: [0.5, 1.5]}}, None),
    ],
)
def test_a_value_that_no_trial_will_have_gets_a_warning(keys, warning):
    said = outline(store.database(), files.load({"prompts": ["a", "b"]} | keys)).warnings
    assert [warning in each for each in said] == ([True] if warning else [])


def test_a_replay_renames_the_configurations_whose_telling_setting_it_overrides(tiny_model):
    base = {"model": tiny_model, "max_tokens": 2, "threads": 1}
    workbench.run({"prompts": ["a"], "base": base} | WIDE, progress=False)
    overrides = {"beam_width": 4, "max_tokens": 1}
    first, second = workbench.replay(1, overrides=overrides, progress=False).study.configs
    assert (first.name, second.name) == ("plain (replayed with beam width 4)", "wide")
    assert second.baseline == first.name


def test_a_stored_experiment_with_such_a_setting_still_resumes_replays_and_grows(tiny_model):
    base = {"model": tiny_model, "max_tokens": 2, "threads": 1}
    keys = {"prompts": ["a"], "seeds": [1], "base": base, "sweep": {"beam_width": [1, 2]}} | WIDE
    Job.submit(db := store.database(), files.load(keys)).abandon("cancelled")
    assert workbench.resume(1, progress=False).record.ok == 4
    assert workbench.replay(1, progress=False).verification.identical
    assert len(plan_addition(db, store.find(db, 1), files.load(keys | {"seeds": [2]})).trials) == 4
    with pytest.raises(InputError, match="what 'wider' sets"):
        plan_addition(db, store.find(db, 1), files.load(keys | {"configs": {"wider": {"beam_width": 8}}}))
