"""Input files: gzipped or not, in the encodings that editors and spreadsheets save."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import chardet

from experiments import limits
from experiments.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_WESTERN = "cp1252"
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_LATIN = (_WESTERN, "cp1250", "cp1254")
_OTHER_SCRIPTS = (
    "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874", "gb18030", "big5", "cp932", "euc-jp", "cp949",
)  # fmt: skip
ENCODINGS = ("utf-8", "utf-16", *_LATIN, *_OTHER_SCRIPTS)
"""Those that are detected. Any that Python has may be named."""


def read_bytes(path: Path) -> bytes:
    """The content of an input file, unpacked, if it is within the size limits."""
    try:
        limits.INPUT_FILE.check(path.stat().st_size, path.name)
        with path.open("rb") as file:
            # A pipe or a device reports no size.
            data = file.read(limits.INPUT_FILE.most + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    limits.INPUT_FILE.check(len(data), path.name)
    # By content, since a browser may unpack a download and leave its name as it was.
    return _unpacked(data, path.name) if data.startswith(b"\x1f\x8b") else data


def _unpacked(data: bytes, name: str) -> bytes:
    unpacked = bytearray()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while piece := file.read1(limits.MIB):
                unpacked += piece
                limits.SPREADSHEET_UNPACKED.check(len(unpacked), f"{name}, unpacked so far,")
    except (OSError, EOFError, zlib.error) as error:
        line = unpacked.count(b"\n") + 1
        raise InputError(
            f"{name}, line {line}: the gzip archive is damaged here or before ({error})"
        ) from None
    return bytes(unpacked)


def read_text(
    path: Path, encoding: str | None = None, warn: Callable[[str], None] = lambda message: None
) -> str:
    """A text file without its byte-order mark and with \\n line ends. `warn` hears if it was not Unicode."""
    data = read_bytes(path)
    marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if marked and encoding and not encoding.startswith("utf"):
        raise InputError(f"{path.name} begins with the mark of {marked}, so it is not {encoding}")
    taken = marked or encoding or _guess(data)
    try:
        text = data.decode(taken)
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].decode(taken, "replace").count("\n") + 1
        raise InputError(
            f"{path.name}, line {line}: the bytes are not valid {taken}; "
            "save the file as UTF-8, or give its `encoding`"
        ) from None
    # Files that were joined end to end have a mark at each seam, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path.name}, line {line}: a NUL character, so this is not a text file")
    if not (encoding or taken.startswith("utf")) and (word := re.search(r"\w{0,20}[^\0-\x7f].{0,20}", text)):
        alias = {"gb18030": "GBK"}.get(taken, taken.replace("cp125", "Windows-125"))
        warn(
            f"{path.name} is not Unicode, and was read as {taken}{f' ({alias})' * (alias != taken)}, which "
            f"gives {word[0]!r}; if that is wrong, save it as UTF-8 or give its `encoding`"
        )
    return text


def _guess(data: bytes) -> str:
    if b"\0" in data:
        return next(iter(_ranked(data, _WIDE)), "utf-8")
    readable = data.decode("utf-8", "ignore")
    stray = len(data) - len(readable.encode())
    sequences = len(readable) - len(readable.encode("ascii", "ignore"))
    # Damaged UTF-8 is refused: any other reading would garble every accent in it.
    if sequences >= stray:
        return "utf-8"
    telling = b"\n".join(line for line in data.splitlines() if not line.isascii()) + b"\n"
    ranked = _ranked(telling, _LATIN + (_OTHER_SCRIPTS if re.search(rb"[\x80-\xff]{2}", telling) else ()))
    best = next(iter(ranked), _WESTERN)
    # A few accents fit several code pages about equally well, and then the commonest is likeliest.
    if ranked.get(best, 0) > 1.25 * ranked.get(_WESTERN, 0) + 0.01 or re.search(
        rb"[\x81\x8d\x8f\x90\x9d]", data
    ):
        return best
    return "utf-8" if sequences else _WESTERN


def _ranked(data: bytes, candidates: tuple[str, ...]) -> dict[str, float]:
    found = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=candidates, compat_names=False, no_match_encoding=None
    )
    return {each["encoding"]: each["confidence"] for each in found if each["encoding"]}
