"""The further models that scored a study's outputs. Scores from different ones cannot be compared."""

from collections.abc import Callable
from typing import NamedTuple

from pandas import DataFrame

from experiments.metrics.columns import MEANING

_ROLES: dict[str, tuple[str, Callable[[str], bool]]] = {
    "judge": ("Judge perplexity is", lambda name: name == "judge_perplexity"),
    "embedder": ("Relevance, similarity and semantic diversity are", lambda name: name in MEANING),
}
"""For each role: its measures as a sentence's subject, and whether a measure is one of them."""

COLUMNS = tuple(column for role in _ROLES for column in (role, f"{role}_sha256"))


class ScoringModel(NamedTuple):
    gives: Callable[[str], bool]
    is_mixed: bool
    """Several models had this role, so that its measures are left out."""
    note: str


def scoring_models(ok: DataFrame) -> dict[str, ScoringModel]:
    """By role, for the roles that scored some of these finished trials."""
    found = {}
    for role, (subject, gives) in _ROLES.items():
        scored = ok[[role, f"{role}_sha256"]].dropna(subset=role)
        names = scored.drop_duplicates(f"{role}_sha256")[role].tolist()
        if len(names) > 1:
            note = (
                f"{subject} left out, since different {role}s scored these outputs ({', '.join(names)}). "
                "Score these experiments again with one."
            )
            found[role] = ScoringModel(gives, True, note)
        elif names:
            some = (
                f", which has scored {len(scored):,} of {len(ok):,} outputs" if len(scored) < len(ok) else ""
            )
            found[role] = ScoringModel(gives, False, f"The {role} is {names[0]}{some}.")
    return found
