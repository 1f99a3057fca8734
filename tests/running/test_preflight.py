import pytest

from experiments.children.control import Control
from experiments.jobs.preflight import check_all
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.worker.messages import Preflight
from tests.running.test_notebook import Warnings


@pytest.mark.parametrize(
    ("has_gpu", "layers", "is_said"), [(True, [0], True), (True, [0, -1], False), (False, [0], False)]
)
def test_a_gpu_that_no_configuration_uses_is_pointed_out(has_gpu, layers, is_said):
    class Executor:
        def check(self, request, control):
            return Preflight({"model": ""}, 1, has_gpu=has_gpu)

    experiment = files.load({"prompts": ["a"], "sweep": {"gpu_layers": layers}})
    check_all(Executor(), experiment, expand(experiment), Control(listener := Warnings()))
    assert ["leaves it unused" in said for said in listener.told] == ([True] if is_said else [])
