"""An embedding model whose vector for a text is the mean of one random vector for each character."""

import json
import string

import numpy as np
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors

from experiments.benchmarks.rope_onnx import _message as message

TOKENS = ["[UNK]", "[CLS]", *string.printable]


def table(seed=0):
    vectors = np.random.default_rng(seed).standard_normal((len(TOKENS), 16)).astype("<f4")
    vectors[1] = 0.01
    return vectors


def embedding(text, seed=0):
    """Of a text that fits the window."""
    ids = [TOKENS.index(letter) if letter in TOKENS else 0 for letter in text.strip()]
    total = table(seed)[[1, *ids]].sum(axis=0)
    return total / np.linalg.norm(total)


def write_tiny_embedder(folder, seed=0, window=512):
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({token: at for at, token in enumerate(TOKENS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer.post_processor = processors.TemplateProcessing(single="[CLS] $A", special_tokens=[("[CLS]", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": window}))

    def typed(name, element):
        return message((1, name), (2, message((1, message((1, element))))))

    weights = message((1, len(TOKENS)), (1, 16), (2, 1), (8, "table"), (9, table(seed).tobytes()))
    node = message((1, "table"), (1, "input_ids"), (2, "states"), (4, "Gather"))
    graph = message(
        (1, node), (2, "tiny"), (5, weights), (11, typed("input_ids", 7)), (12, typed("states", 1))
    )
    (folder / "onnx/model.onnx").write_bytes(message((1, 10), (7, graph), (8, message((2, 17)))))
    return folder
