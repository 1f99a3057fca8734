from contextlib import closing

import pytest

from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.model import Model
from experiments.methods.selection import generate_alone
from experiments.rope.settings import RopeSettings
from experiments.worker.rope_link import open_rope
from tests.beams.harness import context_for, search


@pytest.mark.parametrize("rope", ["numpy", "opencl-scalar", "opencl"])
def test_every_rope_backend_finds_the_native_beams(tiny_model, rope, request):
    if rope != "numpy":
        request.getfixturevalue("opencl")
    settings = DecodingSettings(beam_width=4, max_tokens=12)
    with Model(tiny_model) as model, closing(open_rope(RopeSettings(rope=rope), model)) as link:
        prompt = model.tokenize("rotate")
        with context_for(model, len(prompt), settings, hook=link.hook) as context:
            hooked = generate_alone(context, settings, prompt, 0, Watcher(), 99)
        native = search(model, "rotate", beam_width=4, max_tokens=12)
        # Queries and keys, in two layers, once a step.
        assert link.totals().calls == 2 * 2 * 12
    assert [beam.token_ids for beam in hooked.beams] == [beam.token_ids for beam in native.beams]
