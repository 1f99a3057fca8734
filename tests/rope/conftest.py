import pytest

from experiments.rope.settings import OPENCL_BACKENDS
from experiments.rope.source import KERNELS

EXAMPLE = KERNELS / "example.cl"


@pytest.fixture(scope="session")
def runtime(opencl):
    from experiments.rope.runtime import open_runtime

    return open_runtime(None)


@pytest.fixture(params=["numpy", *(pytest.param(name, marks=pytest.mark.slow) for name in OPENCL_BACKENDS)])
def backend(request):
    if request.param != "numpy":
        request.getfixturevalue("opencl")
    return request.param


@pytest.fixture
def edited_kernel(tmp_path):
    """Writes the example kernel with one piece of its text replaced."""

    def write(old, new):
        assert old in EXAMPLE.read_text()
        path = tmp_path / "mine.cl"
        path.write_text(EXAMPLE.read_text().replace(old, new))
        return str(path)

    return write
