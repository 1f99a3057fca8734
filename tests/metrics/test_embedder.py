"""The embedder itself: against sentence-transformers on the default model, and the Vendi score on paper."""

import json
from pathlib import Path

import numpy as np
import pytest

from experiments.engine.files.embedder_files import resolve_embedder
from experiments.metrics.models.embedder import Embedder
from experiments.metrics.models.vectors import packed, unpacked, vendi_score
from experiments.spec.embedder import DEFAULT_EMBEDDER

RECORDED = [
    json.loads(line) for line in Path(__file__).with_name("embeddings.jsonl").read_bytes().splitlines()
][1:]


@pytest.fixture(scope="module")
def found():
    return resolve_embedder(DEFAULT_EMBEDDER, None, lambda *_: None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pooling", "config"),
    [
        ("mean", {}),
        ("cls", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False, "include_prompt": True}),
        ("max", {"pooling_mode_max_tokens": True}),
        ("lasttoken", {"pooling_mode": "lasttoken"}),
    ],
)
def test_embeddings_are_those_of_sentence_transformers(found, tmp_path, pooling, config):
    (tmp_path / "pooling.json").write_text(json.dumps(config))
    embedder = Embedder(found.weights, found.files | {"1_Pooling/config.json": tmp_path / "pooling.json"}, 1)
    cases = [case for case in RECORDED if case["pooling"] == pooling]
    embedded = np.array([embedder.embed(case["text"]).vector[::8] for case in cases])
    assert cases and embedded == pytest.approx(
        np.array([case["every_eighth_value"] for case in cases]), abs=1e-5
    )


@pytest.mark.slow
def test_a_text_longer_than_the_window_is_covered_whole(found):
    embedder = Embedder(found.weights, found.files, 1)
    sea, bread = "The ship left the harbour at dawn. " * 60, "Knead the dough and bake it. " * 60
    first, last, whole = (embedder.embed(text) for text in (sea, bread, sea + bread))
    assert first.tokens < 510 < whole.tokens
    assert (
        min(whole.vector @ first.vector, whole.vector @ last.vector) > 0.6 > 0.3 > first.vector @ last.vector
    )


@pytest.mark.parametrize(
    ("vectors", "score"),
    [
        ([[1, 2], [1, 2], [2, 4]], 1),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], 3),
        ([[1, 0], [1, 0], [0, 1], [0, 1]], 2),
        # A cosine of 0.6 gives the eigenvalues 0.8 and 0.2.
        ([[1, 0], [0.6, 0.8]], 0.8**-0.8 * 0.2**-0.2),
    ],
)
def test_the_vendi_score_counts_how_many_different_vectors_they_are_worth(vectors, score):
    assert vendi_score([unpacked(packed(np.array(each))) for each in vectors]) == pytest.approx(
        score, abs=1e-3
    )
