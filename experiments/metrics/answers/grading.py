"""Applying a prompt's check to an output's answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from experiments import limits
from experiments.children.call import Resident
from experiments.children.control import Control
from experiments.children.process import Hung
from experiments.errors import Cancelled, TrialError, one_line
from experiments.metrics.answers import checks
from experiments.metrics.answers.equal_answers import DEFAULT_CHECK, TIMED_OUT, ask_sympy, extract_answer
from experiments.metrics.answers.numbers import parse_number
from experiments.metrics.answers.phrases import Phrases, holds_words, is_phrase
from experiments.metrics.answers.stated import OPENING, TENTATIVE, find_answer, last_box, own_part
from experiments.metrics.code import programs
from experiments.metrics.code.sandbox.run import run_tests
from experiments.metrics.columns import CUT_OFF
from experiments.metrics.metric import Output

# Its library takes seconds to import.
INSTRUCTIONS = Resident("the ifeval check", "experiments.metrics.answers.instructions:prepare")


@dataclass(frozen=True)
class Grade:
    passed: bool | None
    """None where there is no pass mark."""
    extracted: str | None = None
    details: Mapping[str, float] = field(default_factory=dict)
    """Further figures, by the name of their metric."""


class NotAllowed(TrialError):
    """The check would run code, and nobody has said that it may."""


class Grader:
    """Several metrics read one check, which is applied once even if it fails."""

    def __init__(self, output: Output, run_code: bool = False, control: Control | None = None) -> None:
        self.output, self._run_code, self._control = output, run_code, control or Control()
        self._expected, self._cut_off = output.expected or "", output.finish_reason in CUT_OFF
        self._grades: dict[str, Grade | TrialError] = {}

    def verdict(self) -> Grade:
        """Of the prompt's own check."""
        if self.output.check is None and self.output.expected is None:
            return Grade(None)
        return self.grade(self.output.check or DEFAULT_CHECK)

    def grade(self, check: str) -> Grade:
        if check not in self._grades:
            try:
                self._grades[check] = self._apply(check)
            except Cancelled:
                raise
            except Exception as error:
                self._grades[check] = error if isinstance(error, TrialError) else TrialError(one_line(error))
        if isinstance(grade := self._grades[check], TrialError):
            raise grade
        return grade

    def _apply(self, check: str) -> Grade:
        answer, expected = self.output.answer, self._expected
        if answer is None:
            return Grade(None if check == "chrf" else False)
        found = extract_answer(check, answer, self.output.prompt, self._cut_off)
        match check:
            case "answer":
                return Grade(self._has_phrase(answer), found)
            case "exact":
                return Grade(checks.is_exact(answer, expected), found)
            case "contains":
                return Grade(checks.contains(answer, expected))
            case "number":
                return self._number(found)
            case "math":
                return self._math(found) if found else Grade(False)
            case "choice":
                return Grade(found == expected.strip().strip("().").upper(), found)
            case "regex":
                return _found(checks.first_match(answer, expected))
            case "json":
                return _found(checks.valid_json(answer))
            case "python":
                program = programs.valid_program(answer, self.output.prompt)
                return _found(program.written if program else None)
            case "tests":
                return self._tests(answer)
            case "ifeval":
                return self._ifeval(answer)
            case "chrf":
                return Grade(None, details={"chrf": checks.chrf(answer, expected)})
        raise TrialError(f"there is no check {check!r}")

    def _has_phrase(self, answer: str) -> bool:
        own = own_part(answer)
        cut_off = self._cut_off and own == answer
        if stated := find_answer(own, Phrases(), cut_off, least=OPENING if cut_off else TENTATIVE):
            return is_phrase(stated, self._expected)
        if self._expected.strip() in ("A", "I"):
            # These letters are words too.
            return not cut_off and extract_answer("choice", own) == self._expected.strip()
        return not cut_off and holds_words(own, self._expected)

    def _number(self, found: str | None) -> Grade:
        if (wanted := parse_number(self._expected)) is None:
            raise TrialError(f"the number check expects a number, got {self._expected[:60]!r}")
        return Grade(found is not None and parse_number(found) == wanted, found)

    def _math(self, found: str) -> Grade:
        box = last_box(self._expected)
        try:
            wanted = box.claim if box else self._expected
            return Grade(ask_sympy("equal", found, wanted, control=self._control), found)
        except Hung:
            # An empty score would leave a model's wildest answers out of its mean.
            return Grade(False, f"{TIMED_OUT}{limits.MATH_TIME.most:g} s")

    def _tests(self, answer: str) -> Grade:
        if not self._run_code:
            raise NotAllowed("the tests check needs run_code: true")
        program = programs.program_to_test(answer, self.output.prompt, self._expected)
        result = run_tests(program.source, self._expected, self._control.cancelled)
        details = {"code_error": result.ending == "error", "code_timeout": result.ending == "time-out"}
        return Grade(result.ending == "passed", f"{result}\n{program.written}".rstrip(), details)

    def _ifeval(self, answer: str) -> Grade:
        names, arguments = (self.output.columns[column] for column in ("instruction_id_list", "kwargs"))
        strict, loose = INSTRUCTIONS.call(
            "experiments.metrics.answers.instructions:followed",
            *(answer, self.output.prompt, names, arguments),
            control=self._control,
        )
        missed = ", ".join(name for name, followed in zip(names, strict, strict=True) if not followed)
        details = {"ifeval_loose": all(loose), "ifeval_share": sum(strict) / len(strict)}
        return Grade(not missed, f"not followed: {missed}" if missed else "all followed", details)


def _found(extracted: str | None) -> Grade:
    return Grade(extracted is not None, extracted)
