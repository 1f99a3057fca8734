"""The forms that a load has replaced, so that Undo can bring each of them back. Typed work is never dropped.

They are a list in the field `earlier`. `untouched` is the fingerprint of the example or preset that was
loaded last, which is not worth keeping until it has been edited.
"""

import hashlib
import json
from collections.abc import Sequence

from workbench.ui.kit.panel import Fields

MOST = 10


def fingerprint(form: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps(form, sort_keys=True).encode()).hexdigest()[:16]


def put_aside(fields: Fields, form: Sequence[object]) -> Fields:
    """The fields once `form`, which is on the screen, has made way for another."""
    return _with(fields, [*_listed(fields), *_if_typed(fields, form)])


def brought_back(fields: Fields, form: Sequence[object]) -> tuple[list, Fields]:
    """The newest of the earlier forms. `form` goes to the end of the line, so Undo comes round to it."""
    *older, newest = _listed(fields) or [form]
    return newest, _with(fields, [*_if_typed(fields, form), *older[1 - MOST :]])


def _listed(fields: Fields) -> list:
    return fields.nested("earlier") if fields["earlier"] else []


def _if_typed(fields: Fields, form: Sequence[object]) -> list:
    return [] if fingerprint(form) == fields["untouched"] else [form]


def _with(fields: Fields, forms: list) -> Fields:
    return fields.but(earlier=json.dumps(forms[-MOST:]) if forms else "", untouched="")
