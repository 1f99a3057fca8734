"""The code blocks in a Markdown text."""

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Models also open a block at the end of a sentence, and close one at the end of a line of code.
_LATE_FENCE = re.compile(r"(?<=[^\s`>])[ \t]*+(?=```[\w+-]*[ \t]*$)", re.MULTILINE)
_ONE_LINE = re.compile(r"```(?!`)(?:(json|python)\b)? ?(.+?)```")


class Block(NamedTuple):
    language: str
    code: str


def code_blocks(text: str) -> list[Block]:
    """In order. The last may have been cut off before its closing fence."""
    if "```" not in text and "~~~" not in text:
        return []
    if inline := _ONE_LINE.match(text, max(0, text.find("```"))):
        return [Block(inline[1] or "", inline[2])]
    tokens = _parser().parse(_LATE_FENCE.sub("\n", text))
    return [
        Block("".join(token.info.lower().split()[:1]), token.content)
        for token in tokens
        if token.type == "fence"
    ]


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Or a fence that is indented, or follows a tag, would be taken for part of another kind of block.
    return MarkdownIt("commonmark").disable(["code", "html_block", "inline"])
