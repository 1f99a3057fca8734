"""Another tool's preset, from its text or from `samplers: {file: PATH}`."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from experiments import limits
from experiments.decoding.settings import DecodingSettings
from experiments.errors import InputError
from experiments.sampling.foreign import llama, ollama, transformers, webui
from experiments.sampling.foreign.imported import Imported
from experiments.sampling.settings import SamplingSettings
from experiments.spec import documents
from experiments.spec.prompts.records import unfenced
from experiments.spec.text_files import read_text

_TAVERN_MARKS = {
    *webui.TAVERN_NAMES,
    "genamt",
    "sampler_order",
    "chat_completion_source",
    "openai_max_tokens",
}
_SHARED_KEYS = {"temperature", "top_p", "top_k", "min_p", "typical_p", "repetition_penalty", "do_sample"}
_SHARED_KEYS |= {
    "presence_penalty",
    "frequency_penalty",
    "no_repeat_ngram_size",
    "num_beams",
    "eta_cutoff",
    "epsilon_cutoff",
}


def read_preset(text: str, name: str = "") -> Imported:
    """The chain in a preset, a generation_config.json, a Modelfile or flags. `name` is its file's, if any.

    Its stages are valid and written out in full, and the last is the selector.
    """
    try:
        limits.PROMPT.check(len(text), "it")
        bare = unfenced(text.lstrip("\ufeff").replace("\r\n", "\n"))
        if llama.looks_like_flags(bare):
            result = llama.from_flags(bare)
        elif ollama.looks_like_a_modelfile(bare):
            result = ollama.from_modelfile(bare)
        else:
            result = _from_document(bare, name)
        chain = SamplingSettings.parse({"samplers": result.samplers})
        DecodingSettings.parse(result.settings | {"max_tokens": max(result.settings.get("min_tokens", 1), 1)})
    except InputError as error:
        cause = str(error).removeprefix("samplers: ")
        raise InputError(f"{name}: {cause}" if name else cause) from None
    result.samplers = chain.model_dump(mode="json")["samplers"]
    return result


def _from_document(text: str, name: str) -> Imported:
    data = documents.parse(text)
    if isinstance(data, Mapping) and isinstance(data.get("preset"), Mapping):
        # SillyTavern's master export holds the preset beside its prompt templates.
        data = data["preset"]
    if data is None:
        raise InputError("it is empty")
    keys = set(data) if isinstance(data, Mapping) else set()
    is_json = text.lstrip().startswith("{")
    if keys & transformers.MARKS or (keys and name.lower().startswith("generation_config")):
        return transformers.from_generation_config(data)
    if keys & _TAVERN_MARKS:
        return webui.from_sillytavern(data)
    if is_json and "do_sample" in keys and not keys & webui.MARKS:
        return transformers.from_generation_config(data)
    # text-generation-webui saves only what differs from its defaults, which may be nothing.
    if keys & (webui.MARKS | _SHARED_KEYS) or data == {}:
        return webui.from_webui(data)
    raise InputError(
        "it has no sampler setting: give a preset of text-generation-webui or SillyTavern, "
        "a generation_config.json, an Ollama Modelfile, or llama.cpp's flags"
    )


def read_sampler_files(data: dict[str, Any], folder: Path | None, warn: Callable[[str], None]) -> None:
    """In an experiment's data, put each preset's chain in place of its file, so that it stands alone."""

    def read(value: Any) -> tuple[Any, dict[str, Any]]:
        if isinstance(value, str) and llama.looks_like_flags(value):
            name, preset = "samplers", read_preset(value, "samplers")
        elif isinstance(value, dict) and "file" in value:
            path = _path(value, folder)
            name, preset = path.name, read_preset(read_text(path, warn=warn), path.name)
        else:
            return value, {}
        for note in preset.notes:
            warn(f"{name}: {note}")
        if preset.settings:
            warn(f"{name}: it also sets {_shown(preset.settings)}")
        # Flags stay as they were typed, since in a sweep they name their configuration.
        keeps_text = isinstance(value, str) and not preset.settings
        return value if keeps_text else preset.flags or preset.samplers, preset.settings

    configs = data.get("configs")
    for group in (data.get("base"), *(configs.values() if isinstance(configs, dict) else ())):
        if isinstance(group, dict) and "samplers" in group:
            group["samplers"], settings = read(group["samplers"])
            group.update(settings | group)
    sweep = data.get("sweep")
    if isinstance(sweep, dict) and isinstance(sweep.get("samplers"), list):
        for place, value in enumerate(sweep["samplers"]):
            sweep["samplers"][place], settings = read(value)
            if settings:
                raise InputError(
                    f"sweep: samplers.{place} also sets {_shown(settings)}, which one axis cannot: "
                    "put it under configs"
                )


def _path(reference: dict[str, Any], folder: Path | None) -> Path:
    if list(reference) != ["file"] or not isinstance(reference["file"], str) or not reference["file"]:
        raise InputError("samplers: another tool's preset is written {file: PATH}, with nothing beside it")
    if folder is None:
        raise InputError(
            "samplers: a file on the server cannot be read from here; paste or upload it instead"
        )
    return folder / os.path.expanduser(reference["file"])


def _shown(settings: Mapping[str, Any]) -> str:
    return documents.dump(dict(settings)).strip().strip("{}").replace("\n", ", ")
