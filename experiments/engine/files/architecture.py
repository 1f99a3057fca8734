"""What the converter needs to know of an architecture, and the matching of a checkpoint's tensors to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import gguf
import numpy as np
from gguf.utility import LocalTensor
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from experiments.engine.files.checkpoint import Unsupported
from experiments.engine.files.safetensors import FLOAT_BYTES, read_tensor

Array = NDArray[np.float32]
# What GGUF's 32-bit fields hold.
Count = Annotated[int, Field(gt=0, lt=2**31)]
Number = Annotated[float, Field(gt=0, lt=1e38)]


@dataclass(frozen=True)
class Rule:
    """One tensor that the checkpoint must hold, with its name in GGUF."""

    source: str
    target: str
    shape: tuple[int, ...]
    """As written: a matrix is (outputs, inputs)."""
    transposed: bool = False
    rearrange: Callable[[Array], Array] | None = None


@dataclass(frozen=True)
class Weight:
    """One tensor of the GGUF file. It is read when its turn comes, so memory holds one at a time."""

    name: str
    shape: tuple[int, ...]
    stored_type: str
    read: Callable[[], Array]


class Architecture(BaseModel):
    """A config.json. Each field's type admits only the values that llama.cpp computes the same way."""

    gguf_name: ClassVar[str]
    prefix: ClassVar[str]
    """Some checkpoints put this before their tensors' names."""
    buffers: ClassVar[tuple[str, ...]]
    """Endings of stored tensors that are not weights."""

    vocab_size: Count = Field(le=1 << 22)
    tie_word_embeddings: bool
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    def check(self) -> None:
        """Raise Unsupported for values that do not go together."""
        raise NotImplementedError

    def describe(self, writer: gguf.GGUFWriter) -> None:
        """Write the hyperparameters."""
        raise NotImplementedError

    def rules(self) -> Iterator[Rule]:
        """Every tensor but the output matrix, with the token embedding first."""
        raise NotImplementedError

    def computed(self) -> list[Weight]:
        """Tensors that come from the configuration alone."""
        return []

    def weights(self, tensors: dict[str, LocalTensor]) -> list[Weight]:
        """Match the tensors to the rules. One too many or too few would make it another model."""
        left = {
            name.removeprefix(self.prefix): tensor
            for name, tensor in tensors.items()
            if not name.endswith(self.buffers)
        }
        weights = [_take(rule, left) for rule in self.rules()]
        head = Rule("lm_head.weight", "output.weight", weights[0].shape)
        if not self.tie_word_embeddings:
            weights.append(_take(head, left))
        elif head.source in left and not np.array_equal(_take(head, left).read(), weights[0].read()):
            raise Unsupported("tie_word_embeddings is true, yet lm_head.weight differs from the embedding")
        if left:
            raise Unsupported(f"its tensor {min(left)!r} has no place in the {self.gguf_name} architecture")
        return weights + self.computed()


def _take(rule: Rule, tensors: dict[str, LocalTensor]) -> Weight:
    if rule.source not in tensors:
        raise Unsupported(f"it lacks the tensor {rule.source!r}")
    tensor = tensors.pop(rule.source)
    if tensor.dtype not in FLOAT_BYTES:
        raise Unsupported(
            f"its tensor {rule.source!r} is {tensor.dtype!r}, and only F32, F16 and BF16 are read"
        )
    expected = rule.shape[::-1] if rule.transposed else rule.shape
    if tensor.shape != expected:
        raise Unsupported(f"its tensor {rule.source!r} is {tensor.shape}, and config.json implies {expected}")

    def read() -> Array:
        values = read_tensor(tensor).T if rule.transposed else read_tensor(tensor)
        return np.ascontiguousarray(rule.rearrange(values) if rule.rearrange else values)

    return Weight(rule.target, rule.shape, tensor.dtype, read)
