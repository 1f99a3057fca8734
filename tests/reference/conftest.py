import contextlib
import functools

import pytest

from experiments.engine.model import Model


@pytest.fixture(scope="package")
def f32_model(model_file):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(Model(model_file(name, "f32"))))
