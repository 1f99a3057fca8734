"""How much work an experiment saved by sharing."""

from storage import trials
from storage.database import Database


def sentence(db: Database, experiment_id: int) -> str | None:
    """None for an experiment that had no shared groups."""
    if (work := trials.shared_work(db, experiment_id)) is None:
        return None
    prompt_tokens = _saved(work["prompt_tokens"], work["prompt_tokens_evaluated"], "prompt tokens")
    return f"Sharing saved {prompt_tokens} and {_saved(work['steps'], work['steps_evaluated'], 'steps')}."


def _saved(alone: int, evaluated: int, noun: str) -> str:
    saved = max(alone - evaluated, 0)
    return f"{saved:,} of {alone:,} {noun} ({saved / (alone or 1):.0%})"
