"""Which layers a RoPE setting reaches.

A layer may have no RoPE, or a base and scale of its own, and each architecture decides that in its code. So
the graph is laid out with the setting and with another value, and it reaches the layers that differ.
"""

import re
from collections import defaultdict
from weakref import WeakKeyDictionary

from experiments.engine import ggml
from experiments.engine.context_params import ROPE_SETTINGS, SCALINGS, make_params
from experiments.engine.dry_run import CELLS, dry_run
from experiments.engine.ggml import Tensor
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError

_LAYER = re.compile(rb"blk\.(\d+)\.")
_Given = tuple[tuple[str, float | str], ...]
_known: WeakKeyDictionary[Model, dict[_Given, dict[str, list[int]]]] = WeakKeyDictionary()


def layers_reached(model: Model, settings: ContextSettings) -> dict[str, list[int]]:
    """For each RoPE setting that is given, the layers whose angles depend on it, counted from 0.

    Raises InputError for a setting that can reach none.
    """
    given = tuple((name, value) for name in ROPE_SETTINGS if (value := getattr(settings, name)) is not None)
    known = _known.setdefault(model, {(): {}})
    if given not in known:
        known[given] = _probe(model, given)
    return known[given]


def rotates(model: Model) -> bool:
    """Whether any layer has RoPE. A file may switch off the RoPE that its architecture has."""
    return model.has_rope and bool(_angles(model, ContextSettings(), {}))


def _probe(model: Model, given: _Given) -> dict[str, list[int]]:
    settings = ContextSettings.parse(dict(given))
    own, reached = _angles(model, settings, {}), {}
    if not own:
        raise InputError(f"{given[0][0]} cannot act: no layer of this model ({model.architecture}) has RoPE")
    for name, value in given:
        changes: list[dict[str, float]] = (
            [{"rope_scaling_type": number} for other, number in SCALINGS.items() if other != value]
            if isinstance(value, str)
            else [{name: 2 * value or 1}]
        )
        others = [_angles(model, settings, change) for change in changes]
        reached[name] = [
            layer for layer in sorted(own) if any(own[layer] != other[layer] for other in others)
        ]
        # The rest are rightly idle at a scale of 1, which is the baseline of a sweep over scales.
        if not reached[name] and name in ("rope_freq_base", "rope_freq_scale") and value != 1:
            raise InputError(
                f"{name} cannot act: each layer of this model ({model.architecture}) that has RoPE "
                "keeps its own base and scale"
            )
    return reached


def _angles(model: Model, settings: ContextSettings, change: dict[str, float]) -> dict[int, list[tuple]]:
    """By layer, what decides the angles of each of its RoPE nodes."""
    found, layer = defaultdict(list), 0
    rope_ops = ggml.rope_ops()

    def visit(node: Tensor) -> None:
        nonlocal layer
        if node.op in rope_ops:
            op = node.op_params
            blends = op.ext_factor and op.freq_scale != 1
            yarn = (op.ext_factor, op.beta_fast, op.beta_slow, op.n_ctx_orig) if blends else ()
            # Under YaRN, llama.cpp multiplies and divides the factor by one number, which rounds.
            found[layer].append((op.freq_base, op.freq_scale, round(op.attn_factor, 5), *yarn))
            return
        # A RoPE node follows the projection that it rotates, whose weight is named after the layer.
        for source in filter(None, node.src):
            if named := _LAYER.search(Tensor.from_address(source).name):
                layer = int(named[1])

    params = make_params(model, settings, CELLS, 1, 1)
    for name, value in change.items():
        setattr(params, name, value)
    dry_run(model, params, visit=visit)
    return found
