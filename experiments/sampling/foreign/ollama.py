"""Ollama's Modelfile. Ollama runs llama.cpp's stages in llama.cpp's order, with defaults of its own."""

import re
from collections.abc import Mapping
from typing import Any

from experiments.errors import InputError
from experiments.sampling.foreign import imported
from experiments.sampling.foreign.imported import Imported, Values, cutoff

_COMMANDS = "from parameter template system adapter license message renderer parser requires draft"
_LINE = re.compile(
    r'\s*(?:#[^\n]*|(\w+)[ \t]+([^\n"]*(?:""".*?"""|(?<=\s)"[^"]*"(?=[ \t]*$))?[^\n]*))', re.S | re.M
)
"""A comment, or a command whose value may go on over several lines in quotes."""

_NO_SAMPLERS = """
    seed num_predict num_keep num_ctx num_batch num_gpu main_gpu use_mmap num_thread draft_num_predict
    use_mlock low_vram f16_kv logits_all vocab_only numa num_gqa rope_frequency_base rope_frequency_scale
"""
_RETIRED = ("mirostat", "mirostat_tau", "mirostat_eta", "tfs_z", "penalize_newline")


def looks_like_a_modelfile(text: str) -> bool:
    return bool(re.search(r"(?im)^[ \t]*(FROM[ \t]+[^\s:]\S*|PARAMETER[ \t]+\w+[ \t]+\S.*?)[ \t]*$", text))


def from_modelfile(text: str) -> Imported:
    parameters: dict[str, Any] = {"stop": []}
    others: dict[str, str] = {}
    text, at = text.rstrip(), 0
    while at < len(text):
        line = _LINE.match(text, at)
        if line is None or (line[1] and line[1].lower() not in _COMMANDS.split()):
            raise InputError(f"{text[at:].lstrip().splitlines()[0]!r:.60} is no line of a Modelfile")
        at, command = line.end(), (line[1] or "").upper()
        if command == "PARAMETER":
            name, value = [*str(line[2]).split(maxsplit=1), "", ""][:2]
            parameters[name] = [*parameters[name], _unquoted(value)] if name == "stop" else _unquoted(value)
        elif command:
            others[command] = _unquoted(line[2])
    result = from_parameters(parameters)
    result.settings |= imported.changed({"system": others.get("SYSTEM")})
    unused = [name for name in others if name in ("TEMPLATE", "ADAPTER", "MESSAGE")]
    if unused := unused + [name for name in parameters if name in _NO_SAMPLERS.split()]:
        result.notes.append(f"passed over, as no part of a chain: {' '.join(unused)}")
    return result


def from_parameters(parameters: Mapping[str, Any]) -> Imported:
    """Those of a Modelfile, or of a model in Ollama's store."""
    values = Values(parameters)
    number, whole = values.number, values.whole
    chain = [
        *imported.penalties(
            whole("repeat_last_n", 64),
            number("repeat_penalty", 1),
            number("frequency_penalty", 0),
            number("presence_penalty", 0),
        ),
        *imported.top_k(whole("top_k", 40)),
        *cutoff("typical", number("typical_p", 1), 1),
        *cutoff("top_p", number("top_p", 0.9), 1),
        *cutoff("min_p", number("min_p", 0), 0),
        *imported.temperature(max(number("temperature", 0.8), 0)),
    ]
    result = Imported("Ollama", chain, imported.changed({"stop": values.items("stop", str)}))
    if retired := [name for name in _RETIRED if name in values]:
        result.notes.append(f"{', '.join(retired)} is left out, as in Ollama, which no longer reads it")
    values.refuse_the_rest({}, [*_NO_SAMPLERS.split(), *_RETIRED])
    return result


def _unquoted(value: str) -> str:
    value = value.strip()
    for quote in ('"""', '"'):
        if value.startswith(quote):
            if len(value) < 2 * len(quote) or not value.endswith(quote):
                raise InputError(f"the quotes of {value!r:.40} are not closed")
            return value[len(quote) : -len(quote)]
    return value
