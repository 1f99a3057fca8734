"""Plain decoding."""

from typing import ClassVar

from experiments.decoding.branch import Branch
from experiments.decoding.method import Method


class Plain(Method):
    """Let the sampler chain choose one token after another."""

    type = "plain"
    selected_by: ClassVar[None] = None
    is_random = False

    async def decode(self, branch: Branch) -> Branch:
        return await branch.generate()
