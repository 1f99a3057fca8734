"""Built-in metrics that hold an output against its prompt's expected answer."""

from abc import abstractmethod
from typing import ClassVar

from experiments.metrics import checks
from experiments.metrics.metric import Metric, Output


class Answer(Metric):
    """Applies where the prompt names this check."""

    check: ClassVar[str]
    by_default: ClassVar[bool] = False
    """Also applies where the prompt has an expected answer and names no check."""
    better = "higher"
    unit = "share"
    bounds = (0, 1)
    binary = True

    def score(self, output: Output) -> float | None:
        implied = self.by_default and output.check is None and output.expected is not None
        return (
            float(self.grade(output, output.expected or ""))
            if implied or output.check == self.check
            else None
        )

    @abstractmethod
    def grade(self, output: Output, expected: str) -> float: ...


class Exact(Answer):
    name = check = "exact"
    label = "Exact match"
    definition = "1 if the output is the expected answer, apart from case, spacing and a final full stop."
    by_default = True

    def grade(self, output: Output, expected: str) -> float:
        return checks.is_exact(output.text, expected)


class Contains(Answer):
    name = check = "contains"
    label = "Contains the answer"
    definition = "1 if the expected answer occurs anywhere in the output, apart from case and spacing."
    by_default = True

    def grade(self, output: Output, expected: str) -> float:
        return checks.contains(output.text, expected)


class Number(Answer):
    name = check = "number"
    label = "Right number"
    definition = "1 if the last number in the output equals the expected one."

    def grade(self, output: Output, expected: str) -> float:
        return checks.has_number(output.text, expected)


class Regex(Answer):
    name = check = "regex"
    label = "Regex match"
    definition = "1 if the expected pattern matches anywhere in the output."

    def grade(self, output: Output, expected: str) -> float:
        return checks.matches(output.text, expected)


class ValidJson(Answer):
    name = "valid_json"
    check = "json"
    label = "Valid JSON"
    definition = "1 if the output, or its first code block, is valid JSON."

    def grade(self, output: Output, expected: str) -> float:
        return checks.is_json(output.text)


class ValidPython(Answer):
    name = "valid_python"
    check = "python"
    label = "Valid Python"
    definition = "1 if the output, its first code block, or the prompt with the output compiles as Python."

    def grade(self, output: Output, expected: str) -> float:
        return checks.is_python(output.text, output.prompt)


class Chrf(Answer):
    name = check = "chrf"
    label = "chrF"
    definition = "sacrebleu's character n-gram F-score against the expected answer."
    by_default = True
    unit = "0-100"
    bounds = (0, 100)
    binary = False

    def grade(self, output: Output, expected: str) -> float:
        return checks.chrf(output.text, expected)


PASS_OR_FAIL = {test.check: test() for test in (Exact, Contains, Number, Regex, ValidJson, ValidPython)}


class Correct(Metric):
    name = "correct"
    label = "Correct answers"
    definition = (
        "1 if the output passes its prompt's check, which is `contains` where only an answer is given. "
        "chrF has no pass mark."
    )
    better = "higher"
    unit = "share"
    bounds = (0, 1)
    binary = True

    def score(self, output: Output) -> float | None:
        test = PASS_OR_FAIL.get(output.check or "contains")
        return test.score(output) if test else None
