"""Which GGUF file of a repository a tag such as Q4_K_M means, by llama.cpp's rules."""

import re
from collections.abc import Iterable

from experiments.engine.files.gguf_parts import part_names

_USUAL = ("Q4_K_M", "Q8_0")
_COMPANIONS = ("mmproj", "imatrix", "mtp-", "dflash-", "eagle3-", "dspark-")
"""In the names of GGUF files that go with a model, and are none themselves."""


def model_files(files: Iterable[str]) -> list[str]:
    """The GGUF models among these files. A split one is named by its first part."""
    firsts = {part_names(file)[0] for file in files if file.lower().endswith(".gguf")}
    return sorted(file for file in firsts if not any(word in file.rpartition("/")[2] for word in _COMPANIONS))


def fitting(files: Iterable[str], tag: str | None) -> list[str]:
    """The models that a tag fits. With no tag, those of the first usual type that is there, or else all."""
    models = model_files(files)
    is_open = tag is None or tag == "latest"
    for wanted in _USUAL if is_open else [str(tag)]:
        # A whole word, so that F16 does not fit BF16.
        word = re.compile(rf"(^|[-./]){re.escape(wanted)}[.-]", re.IGNORECASE)
        if found := list(filter(word.search, models)):
            return found
    return models if is_open else []
