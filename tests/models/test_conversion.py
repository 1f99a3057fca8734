import json

import gguf
import numpy as np
import pytest

from experiments.engine.model import Model
from experiments.engine.settings import QUANTS
from tests.models.harness import logits, refusal, resolve
from tests.reference.checkpoints import (
    ADDS_BOS,
    BYTE_LEVEL,
    END,
    FIRST,
    GPT2,
    HALT,
    LLAMA3_ROPE,
    QWEN2,
    QWEN3,
    TAG,
    TEXT,
    VOCAB_SIZE,
    YARN,
    write_checkpoint,
)

ONES = np.ones(64, np.float32)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """K-quants need rows of 256 numbers. Small weights keep rounding errors from growing."""
    config = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    small = 0.02 * np.random.default_rng(0).standard_normal((256, 256), np.float32)
    tensors = {"model.layers.0.self_attn.q_proj.weight": small}
    return write_checkpoint(tmp_path_factory.mktemp("wide"), config=config, tensors=tensors, dtype="BF16")


@pytest.mark.parametrize("quant", QUANTS)
def test_every_quant_is_written_as_asked_and_stays_near_f32(wide, quant, cache):
    found = resolve(wide, quant=quant)
    assert found.quant == resolve(found.path).quant == quant
    types = {tensor.name: tensor.tensor_type.name.lower() for tensor in gguf.GGUFReader(found.path).tensors}
    assert quant.startswith(types["blk.0.attn_q.weight"])
    assert types["output_norm.weight"] == "f32"
    closeness = np.corrcoef(logits(found.path), logits(resolve(wide, quant="f32").path))[0, 1]
    assert closeness > {"q2": 0.7, "q3": 0.9, "q4": 0.95, "q5": 0.98}.get(quant[:2], 0.995)
    assert not list(cache.glob("*.partial"))


@pytest.mark.parametrize("quant", ["f16", "q8_0", "q4_k_m"])
@pytest.mark.parametrize("options", [{"base": GPT2}, {"config": {"intermediate_size": 72}}])
def test_rows_that_fit_no_block_still_convert(tmp_path, options, quant):
    folder = write_checkpoint(tmp_path / "narrow", **options)
    exact, rounded = (logits(resolve(folder, quant=each).path) for each in ("f32", quant))
    assert np.corrcoef(exact, rounded)[0, 1] > 0.9


def test_conversion_reports_progress_and_happens_once(checkpoint):
    said = []
    first = resolve(checkpoint, lambda *report: said.append(report))
    fractions = [fraction for message, fraction in said if message == f"Converting {checkpoint} to q8_0"]
    assert fractions == sorted(fractions) and (fractions[0], fractions[-1]) == (0, 1)
    said.clear()
    assert resolve(checkpoint, lambda *report: said.append(report)) == first
    assert said == []


def test_the_same_weights_give_the_same_file_in_any_folder_sharded_or_not(checkpoint, tmp_path):
    assert resolve(write_checkpoint(tmp_path / "other", shards=4)).sha256 == resolve(checkpoint).sha256


def test_an_edited_checkpoint_replaces_its_conversion(checkpoint, cache):
    first = resolve(checkpoint)
    write_checkpoint(checkpoint, tensors={"model.norm.weight": ONES})
    assert resolve(checkpoint).sha256 != first.sha256
    assert len(list(cache.glob("*.gguf"))) == 1


def test_special_added_and_padding_tokens_keep_their_kinds(checkpoint):
    with Model(resolve(checkpoint).path) as model:
        assert model.n_vocab == VOCAB_SIZE
        assert [model.piece(token) for token in (HALT, TAG, VOCAB_SIZE - 1)] == [b"", "<tag é>".encode(), b""]


def test_the_template_file_wins_and_a_list_gives_its_default(tmp_path):
    named = [{"name": "tools", "template": "T"}, {"name": "default", "template": "D"}]
    folder = write_checkpoint(tmp_path / "templates", tokenizer_config={"chat_template": named})
    with Model(resolve(folder).path) as model:
        assert model.chat_template == "D"
    (folder / "chat_template.jinja").write_text("F")
    with Model(resolve(folder).path) as model:
        assert model.chat_template == "F"


def test_end_tokens_come_from_the_config_without_a_generation_config(tmp_path):
    folder = write_checkpoint(tmp_path / "ends", config={"eos_token_id": HALT})
    (folder / "generation_config.json").unlink()
    with Model(resolve(folder).path) as model:
        assert model.end_tokens == {END, HALT}


def test_stored_buffers_and_a_copy_of_a_tied_matrix_are_no_obstacle(tmp_path):
    same = np.ones((VOCAB_SIZE, 64), np.float32)
    tensors = {"model.embed_tokens.weight": same, "lm_head.weight": same}
    tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = ONES
    folder = write_checkpoint(tmp_path / "tied", config={"tie_word_embeddings": True}, tensors=tensors)
    assert "output.weight" not in [tensor.name for tensor in gguf.GGUFReader(resolve(folder).path).tensors]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"config": {"model_type": "qwen3_moe"}}, "'qwen3_moe'"),
        ({"base": QWEN2, "config": {"use_sliding_window": True}}, "use_sliding_window"),
        ({"base": QWEN2, "config": {"head_dim": 32}}, "head_dim"),
        ({"base": QWEN2, "config": {"rope_scaling": LLAMA3_ROPE}}, "llama3"),
        ({"base": QWEN3, "config": {"attention_bias": True}}, "attention_bias"),
        ({"base": QWEN3, "config": {"layer_types": ["sliding_attention"] * 2}}, "sliding_attention"),
        ({"config": {"rope_scaling": YARN | {"attention_factor": 2.0}}}, "attention_factor"),
        ({"config": {"architectures": ["LlamaForSequenceClassification"]}}, "LlamaForSequenceClassification"),
        ({"config": {"quantization_config": {"quant_method": "gptq"}}}, "already quantised"),
        ({"config": {"auto_map": {"AutoModel": "own.Model"}}}, "auto_map"),
        ({"config": {"hidden_act": "gelu"}}, "hidden_act = 'gelu'"),
        ({"config": {"rope_scaling": {"type": "dynamic", "factor": 2.0}}}, "'dynamic'"),
        ({"config": {"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}}, "'yarn'"),
        ({"config": {"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}}, "llama3 rope_scaling"),
        ({"config": {"rope_scaling": {"type": "linear"}}}, "factor"),
        ({"config": {"rope_interleaved": True}}, "rope_interleaved"),
        ({"config": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"config": {"num_key_value_heads": 3}}, "num_key_value_heads"),
        ({"config": {"head_dim": 15}}, "head size of 15"),
        ({"config": {"max_position_embeddings": 2**40}}, "max_position_embeddings"),
        ({"config": {"rope_theta": 1e300}}, "rope_theta"),
        ({"config": {"vocab_size": 10**9}}, "vocab_size"),
        ({"config": {"vocab_size": 100}}, "only 100 embeddings"),
        ({"base": GPT2, "config": {"activation_function": "gelu"}}, "activation_function"),
        ({"base": GPT2, "config": {"scale_attn_by_inverse_layer_idx": True}}, "inverse_layer_idx"),
        ({"base": GPT2, "config": {"scale_attn_weights": False}}, "scale_attn_weights"),
        ({"dtype": "I8"}, "'I8'"),
        ({"tensors": {"model.layers.0.self_attn.q_proj.bias": ONES}}, "q_proj.bias' has no place"),
        ({"tensors": {"lm_head.weight": None}}, "lacks the tensor 'lm_head.weight'"),
        ({"tensors": {"model.norm.weight": ONES[:32]}}, "config.json implies (64,)"),
        ({"tensors": {"model.norm.weight": ONES * np.nan}}, "output_norm.weight holds nan"),
        (
            {
                "config": {"tie_word_embeddings": True},
                "tensors": {"lm_head.weight": np.ones((VOCAB_SIZE, 64))},
            },
            "lm_head.weight differs",
        ),
        ({"bpe": {"type": "Unigram"}}, "'Unigram'"),
        ({"bpe": {"byte_fallback": True}}, "SentencePiece"),
        ({"bpe": {"ignore_merges": True}}, "ignore_merges True"),
        ({"tokenizer": {"decoder": {"type": "Metaspace"}}}, "not byte-level"),
        ({"tokenizer": {"normalizer": {"type": "NFKC"}}}, "'NFKC'"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Whitespace"}}}, "Whitespace"),
        ({"tokenizer": {"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}}}, "add_prefix_space"),
        ({"tokenizer": {"post_processor": ADDS_BOS | {"single": [TEXT, FIRST]}}}, "after the text"),
        ({"tokenizer": {"added_tokens": [{"id": 280, "content": "<x>", "lstrip": True}]}}, "lstrip"),
        ({"tokenizer": {"added_tokens": [{"id": 5, "content": "<x>"}]}}, "takes the id"),
        (
            {"tokenizer": {"post_processor": ADDS_BOS}, "tokenizer_config": {"bos_token": "<|end|>"}},
            "bos_token",
        ),
        ({"tokenizer_config": {"add_bos_token": True}}, "add_bos_token"),
        ({"tokenizer_config": {"add_eos_token": True}}, "add_eos_token"),
        ({"generation": {"eos_token_id": [1, 2, 3, 4]}}, "end tokens"),
    ],
)
def test_what_would_come_out_wrong_is_refused_by_name(tmp_path, cache, options, name):
    # The configuration is changed last, so that absurd sizes make no weights.
    changes = {key: value for key, value in options.get("config", {}).items() if key != "tie_word_embeddings"}
    kept = {key: value for key, value in options.get("config", {}).items() if key not in changes}
    folder = write_checkpoint(tmp_path / "odd", **options | {"config": kept})
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )
    message = refusal(folder)
    assert name in message and "Use a GGUF file" in message
    assert not list(cache.rglob("*.gguf"))


def test_a_weight_beyond_float16_is_refused_for_f16_alone(tmp_path):
    folder = write_checkpoint(tmp_path / "huge", tensors={"lm_head.weight": np.full((VOCAB_SIZE, 64), 1e5)})
    assert "no finite F16" in refusal(folder, quant="f16")
    assert resolve(folder, quant="bf16").quant == "bf16"
