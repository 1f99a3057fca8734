"""Kernel sources: ours, or a user's with the same signature."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from experiments.errors import InputError, one_line
from experiments.limits import INPUT_FILE

KERNELS = Path(__file__).with_name("kernels")


class Source(NamedTuple):
    name: str
    text: str
    sha256: str

    def reads(self, macro: str) -> bool:
        code = re.sub(r"//[^\n]*|/\*.*?(?:\*/|\Z)", "", self.text, flags=re.DOTALL)
        return re.search(rf"\b{macro}\b", code) is not None


def read_source(path: str | Path = KERNELS / "rope.cl") -> Source:
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            raise InputError(f"the kernel file {path} was not found")
        INPUT_FILE.check(file.stat().st_size, f"the kernel file {path}")
        content = file.read_bytes()
        return Source(file.name, content.decode("utf-8-sig"), hashlib.sha256(content).hexdigest())
    except UnicodeDecodeError:
        raise InputError(f"the kernel file {path} is not UTF-8 text") from None
    except OSError as error:
        raise InputError(f"the kernel file cannot be read: {one_line(error)}") from None
