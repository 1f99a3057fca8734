"""Refusing, before anything is generated, an experiment whose checks could not be applied here."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from experiments.children.control import Control
from experiments.errors import InputError, TrialError
from experiments.metrics.answers.grading import INSTRUCTIONS
from experiments.metrics.code.defined_tests import uncalled_tests
from experiments.metrics.code.sandbox.run import run_tests

ALLOW_CODE = (
    "for an imported experiment, read its tests, then pass --run-code (in History: tick Run generated code)"
)


class Checked(Protocol):
    @property
    def check(self) -> str | None: ...
    @property
    def expected(self) -> str | None: ...
    @property
    def columns(self) -> Mapping[str, Any]: ...


def require_checks(prompts: Sequence[Checked], run_code: bool, control: Control) -> None:
    """Raises InputError with what to do about it."""
    named = {prompt.check for prompt in prompts}
    if "tests" in named:
        if not run_code:
            raise InputError(
                "the tests check runs the code that the model writes: "
                f"set run_code: true in the file; {ALLOW_CODE}"
            )
        for number, prompt in enumerate(prompts, 1):
            try:
                uncalled_tests(prompt.expected or "" if prompt.check == "tests" else "")
            except ValueError as error:
                raise InputError(f"prompt {number}: the tests cannot be run: {error}") from None
        try:
            trial = run_tests("", "assert True", control.cancelled)
        except TrialError as error:
            raise InputError(str(error)) from None
        if trial.ending != "passed":
            raise InputError(f"run_code: Python does not run in the sandbox here ({trial})")
    if "ifeval" in named:
        if importlib.util.find_spec("if_verifiable") is None:
            raise InputError(
                "the ifeval check needs an extra: pip install '.[ifeval]' in the project's folder"
            )
        instructions = {
            number: (prompt.columns["instruction_id_list"], prompt.columns["kwargs"])
            for number, prompt in enumerate(prompts, 1)
            if prompt.check == "ifeval"
        }
        for warning in INSTRUCTIONS.call(
            "experiments.metrics.answers.instructions:review", instructions, control=control
        ):
            control.listener.warning(warning)
