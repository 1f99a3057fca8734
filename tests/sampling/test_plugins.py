import hashlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from experiments import plugins, registry
from experiments.errors import InputError, TrialError
from experiments.sampling.base import SAMPLERS, Candidates, Sampler, TopK
from experiments.sampling.settings import SamplingSettings
from experiments.sampling.top_k import TopKFilter
from tests.sampling.driving import FOUR, after, filtered, make_chain, noise, padded, survivors, walk

pytestmark = pytest.mark.usefixtures("own_registries")

DOCS = (Path(__file__).parents[2] / "docs" / "samplers.md").read_text()


def install_example(home, base):
    """Save the documented subclass of `base` as a plug-in. Returns its hash."""
    (source,) = [
        block for block in re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL) if f"({base}):" in block
    ]
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "example.py").write_text(source)
    return hashlib.sha256(source.encode()).hexdigest()


def test_the_sampler_in_the_docs_works_and_its_source_is_hashed(model, home):
    digest = install_example(home, "Sampler")
    stage = {"type": "recency", "penalty": 4, "half_life": 1}
    assert after(model, [stage], [0, 0, 0, 0], [0, 2, 0, 1]).tolist() == [-2.5, -4, -1, 0]
    assert after(model, [{"type": "top_k", "k": 2}, stage], [0, 1, 2, 0], [2, 1]).tolist()[1:3] == [-3, 0]
    assert after(model, [stage], [0, 0]).tolist() == [0, 0]
    settings = SamplingSettings.parse({"samplers": [stage]})
    assert settings.plugin_hashes == {"recency": digest}
    assert SamplingSettings.parse(settings.model_dump()) == settings


def test_the_top_k_in_the_docs_works_and_its_ties_are_settled(model, home):
    digest = install_example(home, "TopK")
    stage = {"type": "top_k", "k": 3, "impl": "argpartition"}
    assert survivors(model, [stage], [1] * 50 + [2]) == [0, 1, 50]
    assert survivors(model, [stage], [1, 2]) == [0, 1]
    assert SamplingSettings.parse({"samplers": [stage]}).plugin_hashes == {"top_k.argpartition": digest}


def test_an_entry_point_is_a_plug_in_too(model, tmp_path, monkeypatch):
    install_example(tmp_path / "site", "Sampler")
    package = tmp_path / "site" / "plugins"
    (package / "example.py").rename(package / "recency_sampler.py")
    info = package / "recency-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: recency\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[decoding_workbench]\nrecency = recency_sampler\n")
    monkeypatch.syspath_prepend(package)
    monkeypatch.setattr(plugins, "_entry_points", plugins._entry_points.__wrapped__)
    assert after(model, [{"type": "recency"}], [0, 0], [1]).tolist() == [0, -2]


def scramble_ids(candidates):
    candidates.ids[0] = 200


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda c: 1 / 0, "failed: ZeroDivisionError"),
        (lambda c: exit(3), "failed: SystemExit"),
        (lambda c: None, "returned nothing"),
        (lambda c: c.logits, "returned a ndarray"),
        (lambda c: c.keep(c.logits > 9), "left no candidates"),
        (lambda c: c.with_logits(c.logits - np.inf), "left no candidates"),
        (lambda c: c.with_logits([0, np.nan, 1, 1]), "produced a logit of NaN"),
        (lambda c: Candidates(c.ids, np.array([0, np.nan, 0, 0]), is_sorted=True), "produced a logit of NaN"),
        (lambda c: c.with_logits([1.0]), "shape"),
        (lambda c: Candidates(c.ids, "text"), "failed: ValueError"),
        (lambda c: c.keep([0, 0]), "a token twice"),
        (lambda c: Candidates(c.ids + 1, c.logits), "not among its candidates"),
        (lambda c: Candidates(c.ids + 10**6, c.logits), "not among its candidates"),
        (lambda c: Candidates(c.ids - 1, c.logits), "not among its candidates"),
        (lambda c: Candidates(c.ids / 1, c.logits), "not among its candidates"),
        (scramble_ids, "read-only"),
    ],
)
def test_a_plug_in_that_misbehaves_fails_and_is_named(model, body, message):
    class Unruly(Sampler):
        def apply(self, candidates, step):
            return body(candidates)

    with pytest.raises(TrialError, match=f"the plug-in sampler unruly .*{message}"):
        make_chain(model, [{"type": "unruly"}]).pick(padded(model, FOUR))


@pytest.mark.parametrize(
    "body",
    [
        lambda: 1 / 0,
        lambda: None,
        lambda: [0, 2],
        lambda: [1, 0],
        lambda: [0, 0],
        lambda: [0],
        lambda: [0, 999],
    ],
)
def test_a_top_k_that_misbehaves_fails_and_is_named(model, body):
    class Unruly(TopK):
        def select(self, logits, k):
            return body()

    with pytest.raises(TrialError, match="the plug-in top-k unruly"):
        make_chain(model, [{"type": "top_k", "k": 2, "impl": "unruly"}]).pick(padded(model, FOUR))


def test_a_selector_returns_exactly_one_candidate(model):
    class Worst(Sampler):
        is_selector = True
        count: int = 1

        def apply(self, candidates, step):
            return candidates.keep(np.argsort(candidates.logits)[: self.count])

    assert make_chain(model, [{"type": "worst"}]).pick(padded(model, FOUR)) == 3
    with pytest.raises(TrialError, match="worst failed: a selector returns one candidate, and it returned 2"):
        make_chain(model, [{"type": "worst", "count": 2}]).pick(padded(model, FOUR))


def test_randomness_and_memory_follow_the_seed_and_are_forked(model):
    class Drift(Sampler):
        is_random = True

        def apply(self, candidates, step):
            step.memory.setdefault("draws", []).append(step.rng.random())
            candidates.logits[:] = step.rng.random(len(candidates)) + sum(step.memory["draws"])
            return candidates

    stages, rows = [{"type": "drift"}, {"type": "greedy"}], noise(model, 6)
    parent = make_chain(model, stages, seed=1)
    tokens = walk(parent, rows)
    assert len(set(tokens)) > 3
    assert (
        tokens
        == walk(make_chain(model, stages, seed=1), rows)
        != walk(make_chain(model, stages, seed=2), rows)
    )
    child = parent.fork()
    np.testing.assert_array_equal(filtered(parent, rows[0]), filtered(child, rows[0]))
    np.testing.assert_array_equal(rows, noise(model, 6))
    assert not SamplingSettings.parse({"samplers": stages}).deterministic


def test_randomness_must_be_declared(model):
    class Sneaky(Sampler):
        def apply(self, candidates, step):
            return candidates.keep(step.rng.integers(len(candidates)))

    with pytest.raises(TrialError, match="must declare is_random = True"):
        make_chain(model, [{"type": "sneaky"}]).pick(padded(model, FOUR))


def test_a_plug_in_reads_the_text_of_tokens(model):
    class NoVowels(Sampler):
        def apply(self, candidates, step):
            return candidates.keep([step.piece(token) not in b"aeiou" for token in candidates.ids])

    assert survivors(model, [{"type": "no_vowels"}], [-np.inf] * 97 + [0] * 5) == list(b"bcd")


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_class_that_forms_could_not_use_is_refused():
    with pytest.raises(InputError, match='write type = "name" with no annotation'):

        class Annotated(Sampler):
            type: str = "mine"

    with pytest.raises(InputError, match="strength needs a default"):

        class Bare(Sampler):
            strength: float

    assert not {"mine", "annotated", "bare"} & set(SAMPLERS.all())


def test_a_name_must_be_plain():
    with pytest.raises(InputError, match="a sampler name is"):

        class Dotted(Sampler):
            type = "a.b"


def test_a_plug_in_wins_over_a_built_in_stage_with_a_warning(model, home):
    assert survivors(model, [{"type": "top_k", "k": 1}], [0, 1]) == [1]
    (home / "plugins").mkdir(parents=True)
    (file := home / "plugins" / "mine.py").write_text(
        "from workbench import Sampler\n"
        "class TopK(Sampler):\n"
        "    k: int = 1\n"
        "    def apply(self, candidates, step): return candidates.keep(candidates.ids < self.k)\n"
    )
    assert survivors(model, [{"type": "top_k", "k": 1}], [0, 1]) == [0]
    assert registry.warnings() == [
        f"the sampler top_k of {file} is used in place of the built-in one: rename it to have both"
    ]
    shutil.copy(file, file.with_name("second.py"))
    assert "second.py: rename one of them" in registry.warnings()[1]
    shutil.rmtree(home / "plugins")
    assert (SAMPLERS.get("top_k"), registry.warnings()) == (TopKFilter, [])


def test_a_script_in_the_plug_ins_folder_gives_its_class_and_runs_nothing(home):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "script.py").write_text(
        "import workbench\n"
        "class Same(workbench.Sampler):\n"
        "    def apply(self, candidates, step): return candidates\n"
        "workbench.run({'prompts': ['a']})\n"
    )
    assert "same" in SAMPLERS.all()
    (warning,) = registry.warnings()
    assert "script.py" in warning and "__main__" in warning
    assert not (home / "workbench.db").exists()


def test_no_name_is_inherited():
    class Stricter(TopKFilter):
        pass

    class _Base(TopKFilter):
        pass

    assert (SAMPLERS.get("top_k"), SAMPLERS.get("stricter")) == (TopKFilter, Stricter)
    with pytest.raises(InputError, match="unknown sampler '_base'"):
        SamplingSettings.parse({"samplers": [_Base().model_dump()]})
