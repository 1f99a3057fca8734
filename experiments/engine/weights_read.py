"""Evidence for `lora` and `cpu_moe`: which weights a forward pass reads, and where they lie."""

import re
from ctypes import c_int, c_void_p
from weakref import WeakKeyDictionary

from experiments.engine import ggml
from experiments.engine.context_params import make_params
from experiments.engine.dry_run import CELLS, dry_run
from experiments.engine.ggml import Tensor
from experiments.engine.model import EXPERT_WEIGHTS, Model
from experiments.engine.settings import ContextSettings
from experiments.engine.symbols import Symbols
from experiments.errors import InputError

_CPU_DEVICE = 0
_lib = Symbols(
    {
        "ggml_backend_buffer_get_type": (c_void_p, c_void_p),
        "ggml_backend_buft_get_device": (c_void_p, c_void_p),
        "ggml_backend_dev_type": (c_int, c_void_p),
    }
)
_experts_on_cpu: WeakKeyDictionary[Model, list[int]] = WeakKeyDictionary()


def adapted_weights(model: Model, name: str) -> int:
    """How many weights this adapter changes. llama.cpp loads one for any weight, and applies it to only some.

    Raises InputError if there are none.
    """
    count = sum(weight.endswith(".lora_a") for weight in _weights(model, ContextSettings(lora=name)))
    if not count:
        raise InputError(f"lora cannot act: llama.cpp applies none of {name} to a {model.architecture} model")
    return count


def cpu_moe_layers(model: Model) -> list[int]:
    """The layers whose experts lie in the CPU's memory, counted from 0."""
    if model not in _experts_on_cpu:
        on_cpu = (name for name, is_on_cpu in _weights(model, ContextSettings()).items() if is_on_cpu)
        matches = (re.fullmatch(rf"blk\.(\d+){EXPERT_WEIGHTS}\.weight", name) for name in on_cpu)
        _experts_on_cpu[model] = sorted({int(match[1]) for match in matches if match})
    return _experts_on_cpu[model]


def _weights(model: Model, settings: ContextSettings) -> dict[str, bool]:
    """By name, whether each input of the graph's nodes is in the CPU's memory."""
    found = {}

    def visit(node: Tensor) -> None:
        for source in map(Tensor.from_address, filter(None, node.src)):
            if source.buffer:
                found[source.name.decode(errors="replace")] = _is_on_cpu(source.buffer)

    dry_run(model, make_params(model, settings, CELLS, 1, 1), visit=visit, settings=settings)
    return found


def _is_on_cpu(buffer: int) -> bool:
    if ggml.lib.ggml_backend_buffer_is_host(buffer):
        return True
    # Weights that ggml has repacked for the CPU do not count as host memory.
    device = _lib.ggml_backend_buft_get_device(_lib.ggml_backend_buffer_get_type(buffer))
    return bool(device) and _lib.ggml_backend_dev_type(device) == _CPU_DEVICE
