"""The code blocks in a Markdown text."""

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Models also open a block at the end of a sentence, and close one at the end of a line of code.
_LATE_FENCE = re.compile(r"(```(?!`)[^`\n]+```)|(?<=[^\s`>])[ \t]*+(?=```[\w+-]*[ \t]*$)", re.MULTILINE)
_ONE_LINE = re.compile(r"```(?!`)(?:(json|python)\b)? ?(.+?)```")


class Block(NamedTuple):
    language: str
    code: str
    lead: str = ""
    """The last line of text before it."""
    closed: bool = True


def code_blocks(text: str) -> list[Block]:
    """In order. Backticks within a line count only where there is no real block."""
    if "```" not in text and "~~~" not in text:
        return []
    blocks, lead = [], ""
    for token in _parser().parse(_LATE_FENCE.sub(lambda found: found[1] or "\n", text)):
        if token.type == "fence" and token.map:
            closed = token.map[1] - token.map[0] == len(token.content.splitlines()) + 2
            blocks.append(Block("".join(token.info.lower().split()[:1]), token.content, lead, closed))
            lead = ""
        elif token.type == "inline":
            lead = token.content.rpartition("\n")[2]
    return blocks or [Block(language, code) for language, code in _ONE_LINE.findall(text)]


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Or a fence that is indented, or follows a tag, would be taken for part of another kind of block.
    return MarkdownIt("commonmark").disable(["code", "html_block", "inline"])
