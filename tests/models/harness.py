import gguf
import pytest

from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError


def resolve(model, progress=lambda *_: None, **settings):
    return resolve_model(ModelSettings(model=str(model), **settings), progress)


def refusal(model, **settings):
    with pytest.raises(InputError) as caught:
        resolve(model, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def logits(path):
    with Model(path) as model, Context(model, cells=64) as context:
        return context.prefill(model.tokenize("the rest")).copy()


def rewrite(source, target, without=(), **splitting):
    """Copy a GGUF file, perhaps into parts. Returns the files."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, "llama", **splitting)
    for name, field in reader.fields.items():
        if not name.startswith(("GGUF.", "general.architecture", *without)):
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(target.parent.glob(f"{target.stem}*.gguf"))
