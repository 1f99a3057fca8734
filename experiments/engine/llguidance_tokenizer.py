"""A model's vocabulary, as llguidance needs it."""

import warnings
from typing import TYPE_CHECKING

from experiments.errors import InputError, one_line

if TYPE_CHECKING:
    from llguidance import LLTokenizer

    from experiments.engine.model import Model


def llguidance_tokenizer(model: "Model") -> "LLTokenizer":
    """It takes a few tenths of a second to build, and is usable for as long as the model is open."""
    from llguidance import LLTokenizer
    from llguidance.llamacpp import lltokenizer_from_vocab

    if not model.end_tokens:
        raise InputError("this model has no end token, so its output could not end with the JSON")
    try:
        # It calls a function of llama_cpp by its old name, once for each token.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return lltokenizer_from_vocab(
                model.vocab, eos_token=sorted(model.end_tokens), slices=LLTokenizer.json_slices()
            )
    except ValueError as error:
        raise InputError(f"llguidance cannot read this model's vocabulary: {one_line(error)}") from None
