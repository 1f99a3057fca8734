"""`experiments` and `storage` are common names, and Python looks in a script's folder first."""

import importlib.util
from pathlib import Path


def refuse_shadowed_packages() -> None:
    ours = Path(__file__).resolve().parents[1]
    for name in ("experiments", "storage"):
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.origin and Path(spec.origin).resolve() != ours / name / "__init__.py":
            raise ImportError(
                f"{spec.origin} hides Decoding Workbench's own {name!r} package: rename it, "
                "or start Python with -P so that the script's folder is not searched"
            )
