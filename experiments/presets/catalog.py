"""The bundled experiment files, prompt sets and tasks, by name."""

from pathlib import Path

from experiments.errors import InputError, suggestion

_FOLDER = Path(__file__).parent


def presets() -> dict[str, str]:
    """Each preset's name, and the comment on its first line."""
    return {
        file.stem: file.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        for file in sorted(_FOLDER.glob("*.yaml"))
    }


def preset_file(name: str) -> Path:
    if name not in presets():
        raise InputError(f"{name!r} is neither a file nor a preset: {suggestion(name, presets())}")
    return _FOLDER / f"{name}.yaml"


def prompt_sets() -> list[str]:
    return sorted(file.stem for file in (_FOLDER / "prompts").glob("*.jsonl"))


def prompt_set_file(name: object) -> Path:
    if name not in prompt_sets():
        raise InputError(f"unknown prompt set {name!r}: {suggestion(name, prompt_sets())}")
    return _FOLDER / "prompts" / f"{name}.jsonl"


def tasks() -> list[str]:
    return sorted(file.stem for file in (_FOLDER / "tasks").glob("*.yaml"))


def task_file(name: str) -> Path:
    if name not in tasks():
        raise InputError(f"unknown task {name!r}: {suggestion(name, tasks())}")
    return _FOLDER / "tasks" / f"{name}.yaml"
