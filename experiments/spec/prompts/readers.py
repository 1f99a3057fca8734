"""Reading a file of prompts, by its extension."""

import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts.csv_files import read_csv
from experiments.spec.prompts.json_files import read_json
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.records import header_score
from experiments.spec.prompts.xlsx_files import read_xlsx
from experiments.spec.text_files import read_text


def _read_txt(path: Path) -> Iterator[Prompt]:
    text = read_text(path)
    # Excel gives tab-separated tables this extension.
    top = (line.split("\t") for line in text.split("\n", 10)[:10])
    if any(len(cells) > 1 and header_score(cells) for cells in top):
        yield from read_csv(path)
        return
    for number, line in enumerate(re.finditer(r"^.*$", text, re.MULTILINE), 1):
        if prompt := line[0].strip():
            yield Prompt.parse(prompt, f"{path.name}, line {number}")


_READERS: dict[str, Callable[[Path], Iterator[Prompt]]] = {
    ".txt": _read_txt,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".json": read_json,
    ".jsonl": read_json,
    ".xlsx": read_xlsx,
}
PROMPT_FILE_TYPES = tuple(_READERS)


def read_prompts(path: Path) -> list[Prompt]:
    """The file's prompts in order, at least one, or an InputError that names the line at fault."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path.name} is not a prompt file: save it as one of {', '.join(_READERS)}")
    prompts = list(itertools.islice(reader(path), limits.TRIALS.most + 1))
    if not prompts:
        raise InputError(f"{path.name} holds no prompts")
    if len(prompts) > limits.TRIALS.most:
        raise InputError(f"{path.name} has more prompts than the limit of {limits.TRIALS.most:,} trials")
    return prompts
