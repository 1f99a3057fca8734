"""Tiny random-weight Transformers checkpoints, the same on every machine."""

import json

import numpy as np

from tests.tiny_model import CHAT_TEMPLATE, byte_tokens

# Each merge crosses a boundary that one of the pre-tokenizers draws and another does not.
MERGES = ["t h", "th e", "Ġ the", "1 2", "12 3", "123 4", "Ġ 1", "Ġ Ġ", "Ċ Ċ", "' S", "! Ċ", "( a", "Ã ©"]
WORDS = [*byte_tokens(), *(merge.replace(" ", "") for merge in MERGES), "unmerged"]
ADDED = {"<|start|>": True, "<|end|>": True, "<|stop|>": True, "<|halt|>": True, "<tag é>": False}
START, END, STOP, HALT, TAG = range(len(WORDS), len(WORDS) + len(ADDED))
VOCAB_SIZE = 288

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
SPLIT = {"type": "Split", "pattern": {"Regex": LLAMA3_WORDS}, "behavior": "Isolated", "invert": False}
TEXT, FIRST = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<|start|>", "type_id": 0}}
ADDS_BOS = {
    "type": "TemplateProcessing",
    "single": [FIRST, TEXT],
    "pair": [FIRST, TEXT, {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens": {"<|start|>": {"id": "<|start|>", "ids": [START], "tokens": ["<|start|>"]}},
}
DIGITS = {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": True}, BYTE_LEVEL]}
LLAMA3_TOKENIZER = {
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [SPLIT, BYTE_LEVEL | {"use_regex": False}]},
    "post_processor": {"type": "Sequence", "processors": [BYTE_LEVEL, ADDS_BOS]},
}
QWEN_SPLIT = SPLIT | {"pattern": {"Regex": LLAMA3_WORDS.replace("{1,3}", "")}}
QWEN_FILES = {
    "tokenizer": {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [QWEN_SPLIT, BYTE_LEVEL | {"use_regex": False}],
        },
        "post_processor": BYTE_LEVEL,
    },
    "tokenizer_config": {"bos_token": None, "add_bos_token": False, "add_prefix_space": False},
}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
    "tie_word_embeddings": False,
}
QWEN2 = LLAMA | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "rope_theta": 1e6}
QWEN2 |= {"use_sliding_window": False, "sliding_window": 8, "max_window_layers": 1}
QWEN3 = QWEN2 | {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "head_dim": 32}
GPT2 = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "n_embd": 64,
    "n_layer": 2,
    "n_head": 4,
    "n_inner": 96,
    "n_positions": 256,
    "tie_word_embeddings": True,
}

VARIANTS = {
    "plain": {},
    "tied, bfloat16, sharded": {"config": {"tie_word_embeddings": True}, "dtype": "BF16", "shards": 3},
    "biases, float16": {"config": {"attention_bias": True, "mlp_bias": True}, "dtype": "F16"},
    "own head size": {"config": {"head_dim": 32, "num_key_value_heads": 1, "rope_theta": 500.0}},
    "linear scaling": {"config": {"rope_scaling": {"type": "linear", "factor": 4.0}}},
    "rope_parameters": {"config": {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}}},
    "llama 3": {
        "config": {"rope_scaling": LLAMA3_ROPE},
        "tokenizer": LLAMA3_TOKENIZER,
        "bpe": {"ignore_merges": True},
        "tokenizer_config": {"chat_template": "{{ bos_token }}" + CHAT_TEMPLATE},
    },
    "split digits": {"tokenizer": {"pre_tokenizer": DIGITS}},
    "gpt2": {"base": GPT2},
    "gpt2, untied, sharded": {"base": GPT2, "config": {"tie_word_embeddings": False}, "shards": 2},
    "yarn": {"config": {"rope_scaling": YARN}},
    "qwen2": {"base": QWEN2, **QWEN_FILES},
    "qwen2, tied, bfloat16, yarn": {
        "base": QWEN2,
        "config": {"tie_word_embeddings": True, "rope_scaling": YARN},
        "dtype": "BF16",
        **QWEN_FILES,
    },
    "qwen3": {"base": QWEN3, **QWEN_FILES},
    "qwen3, tied, sharded": {
        "base": QWEN3,
        "config": {"tie_word_embeddings": True},
        "shards": 2,
        **QWEN_FILES,
    },
}


def llama_shapes(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    mlp = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    shapes = {"model.embed_tokens.weight": (VOCAB_SIZE, width), "model.norm.weight": (width,)}
    for layer in (f"model.layers.{index}" for index in range(config["num_hidden_layers"])):
        shapes |= {f"{layer}.{norm}_layernorm.weight": (width,) for norm in ("input", "post_attention")}
        for block, parts, bias in (("self_attn", attention, "attention_bias"), ("mlp", mlp, "mlp_bias")):
            for name, shape in parts.items():
                shapes[f"{layer}.{block}.{name}_proj.weight"] = shape
                if config.get(bias) or (config["model_type"] == "qwen2" and name in ("q", "k", "v")):
                    shapes[f"{layer}.{block}.{name}_proj.bias"] = shape[:1]
        if config["model_type"] == "qwen3":
            shapes |= {f"{layer}.self_attn.{name}_norm.weight": (head,) for name in "qk"}
    return shapes


def gpt2_shapes(config):
    width, inner = config["n_embd"], config["n_inner"]
    block = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    block |= {"ln_2": (width,), "mlp.c_fc": (width, inner), "mlp.c_proj": (inner, width)}
    parts = {
        f"h.{layer}.{name}": shape for layer in range(config["n_layer"]) for name, shape in block.items()
    }
    shapes = {"wte.weight": (VOCAB_SIZE, width), "wpe.weight": (config["n_positions"], width)}
    for name, shape in (parts | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {f"transformer.{name}": shape for name, shape in shapes.items()}


def random_weights(config):
    shapes = gpt2_shapes(config) if "n_embd" in config else llama_shapes(config)
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = next(iter(shapes.values()))
    # NumPy promises a fixed stream from RandomState alone.
    rng = np.random.RandomState(0)
    weights = {}
    for name, shape in shapes.items():
        is_norm = len(shape) == 1 and name.endswith("weight")
        weights[name] = (is_norm + 0.2 * rng.standard_normal(shape)).astype(np.float32)
    if "lm_head.weight" in weights:
        # End tokens come often, so that searches finish at many lengths.
        weights["lm_head.weight"][[END, STOP, HALT]] *= 2.5
    return weights


def write_safetensors(path, tensors, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        if dtype == "BF16":
            stored = (values.view(np.uint32) >> 16).astype("<u2")
        else:
            stored = values.astype({"F32": "<f4", "F16": "<f2", "I8": "i1"}[dtype])
        header[name] = {
            "dtype": dtype,
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + stored.nbytes],
        }
        data += stored.tobytes()
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def write_checkpoint(
    folder, base=LLAMA, config=(), tokenizer=(), bpe=(), tokenizer_config=(), generation=(), tensors=(),
    dtype="F32", shards=1,
):  # fmt: skip
    """Each mapping overrides entries of one file. A tensor set to None is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    config = base | {"vocab_size": VOCAB_SIZE, "bos_token_id": START, "eos_token_id": END} | dict(config)
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    documents = {
        "config.json": config,
        "generation_config.json": {"eos_token_id": [END, STOP, HALT]} | dict(generation),
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [
                {"id": START + index, "content": content, "special": special} | flags
                for index, (content, special) in enumerate(ADDED.items())
            ],
            "pre_tokenizer": BYTE_LEVEL,
            "decoder": BYTE_LEVEL,
            "model": {"type": "BPE", "vocab": {w: i for i, w in enumerate(WORDS)}, "merges": MERGES}
            | dict(bpe),
        }
        | dict(tokenizer),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<|start|>",
            "eos_token": "<|end|>",
            "chat_template": CHAT_TEMPLATE,
        }
        | dict(tokenizer_config),
    }
    weights = {name: w for name, w in (random_weights(config) | dict(tensors)).items() if w is not None}
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    homes = {name: files[n % shards] if shards > 1 else "model.safetensors" for n, name in enumerate(weights)}
    for file in set(homes.values()):
        write_safetensors(
            folder / file, {name: w for name, w in weights.items() if homes[name] == file}, dtype
        )
    if shards > 1:
        documents["model.safetensors.index.json"] = {"metadata": {}, "weight_map": homes}
    for file, document in documents.items():
        (folder / file).write_text(json.dumps(document))
    return folder
