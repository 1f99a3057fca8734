"""Another tool's sampler preset, for the chain editor."""

from typing import Any

from experiments.errors import EXPECTED, one_line
from experiments.spec.sampler_files import read_preset
from experiments.spec.text_files import read_text
from workbench.ui.kit.panel import Fields


def preset(source: dict[str, str]) -> dict[str, Any]:
    """From `text` or an `upload`."""
    fields = Fields().but(**source)
    try:
        if "text" in fields:
            return vars(read_preset(fields["text"]))
        return vars(read_preset(read_text(path := fields.upload()), path.name))
    except EXPECTED as error:
        return {"error": one_line(error)}
