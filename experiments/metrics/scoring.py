"""Runs every metric on one output."""

from dataclasses import dataclass, field

from experiments.children.control import Control
from experiments.errors import Cancelled, one_line
from experiments.metrics.answers.correctness import Answer
from experiments.metrics.answers.grading import Grade, Grader, NotAllowed
from experiments.metrics.isolation import finite, score_apart
from experiments.metrics.metric import METRICS, Metric, Output
from experiments.plugins import is_built_in

SCORER = 1
"""Stored with each trial. Raise it whenever a built-in metric would give a stored output another value."""


@dataclass
class Scores:
    values: dict[str, float | None] = field(default_factory=dict)
    """Metrics by name: a finite number, or None where it does not apply or failed."""
    errors: dict[str, str] = field(default_factory=dict)
    """The cause, for each metric that failed."""
    grade: Grade | None = None
    """Of the prompt's check. Where that would run code and may not, this and its values are left out."""


def score_output(
    output: Output, run_code: bool = False, control: Control | None = None, plugins: bool = True
) -> Scores:
    scores, control = Scores(), control or Control()
    grader = Grader(output, run_code, control)
    for name, metric in METRICS.all().items():
        if not (plugins or is_built_in(metric)):
            continue
        try:
            scores.values[name] = _score(metric, grader, control)
        except NotAllowed:
            continue
        except Cancelled:
            raise
        except Exception as error:
            scores.values[name] = None
            scores.errors[name] = one_line(error)
    if "correct" in scores.values:
        scores.grade = Grade(None) if "correct" in scores.errors else grader.verdict()
    return scores


def _score(metric: type[Metric], grader: Grader, control: Control) -> float | None:
    if not is_built_in(metric):
        return score_apart(metric, grader.output, control)
    own = metric()
    return finite(own.graded(grader) if isinstance(own, Answer) else own.score(grader.output))
