"""Which release this is, and which checkout of it."""

import functools
import hashlib
from pathlib import Path

VERSION = "0.3.0"
"""Not read from the installed metadata, which a `git pull` leaves out of date."""

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("experiments", "storage", "workbench")


@functools.cache
def source_hash(root: Path = _ROOT) -> str:
    """Of the Python and OpenCL source. A clone and its wheel have the same, and any edit changes it."""
    files = {
        path.relative_to(root).as_posix(): path
        for package in _PACKAGES
        for pattern in ("[!.]*.py", "[!.]*.cl")
        for path in (root / package).rglob(pattern)
    }
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        # Git may give a checkout other line ends.
        digest.update(b"\0".join([name.encode(), path.read_bytes().replace(b"\r\n", b"\n"), b""]))
    return digest.hexdigest()[:16]
