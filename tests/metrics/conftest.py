import pytest

from experiments.errors import TrialError
from experiments.metrics.code.sandbox.run import run_tests
from tests.conftest import missing


@pytest.fixture(scope="package")
def sandbox():
    try:
        run_tests("", "")
    except TrialError as error:
        missing(str(error))
