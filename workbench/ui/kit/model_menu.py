"""What a model field's menu offers."""

import os
from collections import defaultdict
from collections.abc import Iterable

from experiments.engine.files.inventory import LocalModel, cached_embedders
from experiments.engine.files.store import size_text
from experiments.spec.embedder import DEFAULT_EMBEDDER

Groups = dict[str, dict[str, str]]
"""Under each title, the text for each name."""

_TITLES = {
    "converted": "Converted here",
    "folder": "The server's folders",
    "hub": "Hugging Face cache",
    "llama.cpp": "llama.cpp",
    "ollama": "Ollama",
    "lmstudio": "LM Studio",
}


def embedders() -> Groups:
    """Only the hub's, which every server admits."""
    cached = {each.name: f"{each.name} ({size_text(each.size_bytes)})" for each in cached_embedders()}
    default = {DEFAULT_EMBEDDER: cached.pop(DEFAULT_EMBEDDER, DEFAULT_EMBEDDER)}
    return {"Default": default, _TITLES["hub"]: cached} if cached else {"Default": default}


def models(found: Iterable[LocalModel]) -> Groups:
    """A checkpoint stands once, with the types it was converted to."""
    by_name: defaultdict[str, list[LocalModel]] = defaultdict(list)
    for model in found:
        by_name[model.name].append(model)
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, (first, *others) in by_name.items():
        own = [first, *(each for each in others if each.source == first.source)]
        sizes = "; ".join(f"{each.quant}, {size_text(each.size_bytes)}" for each in own)
        groups[_TITLES[first.source]][name] = (
            f"{os.path.basename(name) if os.path.isabs(name) else name} ({sizes})"
        )
    return groups
