"""Text files in the encodings that editors and spreadsheets save."""

import codecs
from pathlib import Path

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


def read_bytes(path: Path) -> bytes:
    """The content of an input file, if it is within the size limit."""
    try:
        limits.INPUT_FILE.check(path.stat().st_size, path.name)
        with path.open("rb") as file:
            # A pipe or a device reports no size.
            data = file.read(limits.INPUT_FILE.most + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    limits.INPUT_FILE.check(len(data), path.name)
    return data


def read_text(path: Path) -> str:
    """A UTF-8, UTF-16, UTF-32 or Windows-1252 file, without its byte-order mark and with \\n line ends."""
    data = read_bytes(path)
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path.name}, line {line}: the bytes are not valid {encoding}; save the file as UTF-8"
        ) from None
    # Files that were joined end to end have a mark at each seam, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path.name}, line {line}: a NUL character, so this is not a text file")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # In UTF-16 every space, digit and line end has a zero byte, always on the same side.
    even, odd = data[::2].count(0), data[1::2].count(0)
    if len(data) % 2 == 0 and max(even, odd) > max(4 * min(even, odd), len(data) // 20, 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    readable = data.decode("utf-8", "ignore")
    # Windows-1252 text almost never forms a UTF-8 sequence by chance. A file that has some is UTF-8,
    # perhaps damaged, and reading it as Windows-1252 would garble every accent without a word.
    return "utf-8" if data.isascii() or not readable.isascii() else "cp1252"
