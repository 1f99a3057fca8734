"""Built-in metrics that hold an output against its prompt's expected answer."""

from typing import ClassVar

from experiments.metrics.answers.grading import Grade, Grader
from experiments.metrics.columns import Better
from experiments.metrics.metric import Metric, Output


class Answer(Metric):
    """One figure from the grade of a check. It applies where the prompt names that check."""

    check: ClassVar[str]
    by_default: ClassVar[bool] = False
    """Also applies where the prompt has an expected answer and names no check."""
    better: ClassVar[Better] = "higher"
    unit = "share"
    bounds = (0, 1)
    binary = True

    def score(self, output: Output) -> float | None:
        return self.graded(Grader(output))

    def graded(self, grader: Grader) -> float | None:
        output = grader.output
        implied = self.by_default and output.check is None and output.expected is not None
        return self.read(grader.grade(self.check)) if implied or output.check == self.check else None

    def read(self, grade: Grade) -> float | None:
        return grade.passed


class Detail(Answer):
    """A further figure, which the grade holds under this metric's name."""

    def read(self, grade: Grade) -> float | None:
        return grade.details.get(self.name, 0)


class Stated(Answer):
    name, check = "answer_match", "answer"
    label = "Right stated answer"
    definition = (
        "1 if the answer that the output states is the expected text. Where it states none, 1 if that text "
        "occurs as whole words."
    )
    by_default = True


class Exact(Answer):
    name = check = "exact"
    label = "Exact match"
    definition = (
        "1 if the output is the expected answer, apart from case, spacing, typography and a final stop."
    )
    by_default = True


class Contains(Answer):
    name = check = "contains"
    label = "Contains the answer"
    definition = "1 if the expected answer occurs in the output, apart from case, spacing and typography."
    by_default = True


class Number(Answer):
    name = check = "number"
    label = "Right number"
    definition = "1 if the number that the output gives as its answer equals the expected one."


class Math(Answer):
    name = check = "math"
    label = "Equal expression"
    definition = "1 if the output's final answer is mathematically equal to the expected one, by Math-Verify."


class Choice(Answer):
    name = check = "choice"
    label = "Right option"
    definition = "1 if the option that the output picks is the expected letter."


class Regex(Answer):
    name = check = "regex"
    label = "Regex match"
    definition = "1 if the expected pattern matches anywhere in the output."


class ValidJson(Answer):
    name = "valid_json"
    check = "json"
    label = "Valid JSON"
    definition = "1 if the output, or its first code block, is valid JSON."


class ValidPython(Answer):
    name = "valid_python"
    check = "python"
    label = "Valid Python"
    definition = "1 if the output or a code block in it is Python that compiles, alone or after the prompt."


class Tests(Answer):
    name = check = "tests"
    label = "Passes the tests"
    definition = "1 if the output's code runs to the end of the prompt's assertions."


class CodeError(Detail):
    name, check = "code_error", "tests"
    label = "Code that fails to run"
    definition = "1 if the output's code did not compile, raised an error, exited early or went over a limit."
    better = "lower"


class CodeTimeout(Detail):
    name, check = "code_timeout", "tests"
    label = "Code that runs out of time"
    definition = "1 if the output's code was stopped at the time limit."
    better = "lower"


class Ifeval(Answer):
    name = check = "ifeval"
    label = "Follows all instructions"
    definition = "1 if the output follows every instruction: IFEval's strict prompt-level accuracy."


class IfevalLoose(Detail):
    name, check = "ifeval_loose", "ifeval"
    label = "Follows all instructions, loosely"
    definition = "As ifeval, also trying the output without asterisks and its first or last line."


class IfevalShare(Detail):
    name, check = "ifeval_share", "ifeval"
    label = "Instructions followed"
    definition = "The share of a prompt's instructions that the output follows strictly."
    binary = False


class Chrf(Detail):
    name = check = "chrf"
    label = "chrF"
    definition = "sacrebleu's character n-gram F-score against the expected answer."
    by_default = True
    unit = "0-100"
    bounds = (0, 100)
    binary = False


class Correct(Answer):
    name = "correct"
    label = "Correct answers"
    definition = (
        "1 if the output passes its prompt's check, which is `answer` where only an answer is given. "
        "chrF has no pass mark."
    )

    def graded(self, grader: Grader) -> float | None:
        return grader.verdict().passed
