"""Stored configurations, as llama.cpp and Transformers take them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments.decoding.method import MAIN
from experiments.decoding.prompting import for_chat
from experiments.engine.files.converted import find_conversion
from experiments.engine.files.recommended import chat_template
from experiments.engine.settings import QUANTS
from experiments.execution.work import case_of
from experiments.history import store
from experiments.history.configs import chosen_configs
from experiments.spec.llama_cli import llama_cli
from experiments.spec.llama_server import llama_server
from experiments.spec.llama_template import for_llama_cpp
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings
from experiments.spec.transformers_arguments import transformers_arguments
from storage import environments, trials
from storage.database import Database


class _AsRun(NamedTuple):
    """A configuration, with what its worker chose."""

    name: str
    settings: Settings
    cpus: list[int]
    files: dict[str, Path]
    first_prompt: Prompt


def for_other_tool(db: Database, ids: Sequence[int], only: Sequence[str], format: str) -> str:
    """A llama-cli command for each, or JSON: one configuration's object, or those of several by name."""
    chosen = list(_as_run(db, ids, only))
    if format == "llama-cli":
        return "\n".join(map(_command, chosen))
    found = {
        each.name: _request(each) if format == "llama-server" else transformers_arguments(each.settings)
        for each in chosen
    }
    return json.dumps(found if len(found) != 1 else found.popitem()[1], indent=2, ensure_ascii=False) + "\n"


def _templated(config: _AsRun) -> tuple[Settings, list[str]]:
    settings, messages = config.settings, case_of(config.first_prompt, 0).messages
    source = chat_template(str(config.files.get(MAIN, settings.model)), settings.revision)
    return for_llama_cpp(settings, source, for_chat(settings, messages))


def _command(config: _AsRun) -> str:
    settings, lost = _templated(config)
    comments = [" ".join(config.name.split()), *(f"Will not carry over: {line}" for line in lost)]
    return "".join(f"# {line}\n" for line in comments) + llama_cli(settings, config.cpus, config.files)


def _request(config: _AsRun) -> dict[str, Any]:
    """With the first prompt, so that it can be sent as it is."""
    case = case_of(config.first_prompt, 0)
    settings, lost = _templated(config)
    body = llama_server(settings.for_prompt(case.columns), config.cpus, config.files, case.messages)
    if settings.reads_columns:
        lost.append("json_schema is the first prompt's own")
    body["not_carried_over"] += lost
    return body


def _as_run(db: Database, ids: Sequence[int], only: Sequence[str]) -> Iterator[_AsRun]:
    prompts = {number: store.experiment_of(db, store.find(db, number)).prompts[0] for number in ids}
    models = {number: environments.models(db, number) for number in ids}
    for (number, position), config in chosen_configs(db, ids, only).items():
        trial = next(trials.stream(db, number, trials.BULKY, config=position, status="ok"), None)
        evidence = (trial and trial.outcome.evidence) or {}
        resolved = evidence.get("resolved", {})
        settings = config.settings | {
            name: resolved[name]
            for name in ("template", "kv_type", "flash_attention", "threads")
            if name in resolved
        }
        settings |= {"quant": resolved["quant"]} if resolved.get("quant") in QUANTS else {}
        pinned = resolved.get("pinning", "none") != "none"
        cpus = [cpu for own in evidence.get("thread_cpus") or () for cpu in own] if pinned else []
        settings["context"] = settings["context"] or max(4096, resolved.get("context", 0))
        found = {
            role: find_conversion(model["sha256"]) for role, model in models[number].get(position, {}).items()
        }
        files = {role: file for role, file in found.items() if file}
        yield _AsRun(config.name, Settings.parse(settings), cpus, files, prompts[number])
