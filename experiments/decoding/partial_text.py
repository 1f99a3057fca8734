"""An output while it grows, with the parts of it that are sure to be thought or answer."""

from experiments.decoding.thoughts import Markers

_LONGEST_MARKER = 120


class SplitText(str):
    """The whole text so far. Its two parts only ever grow, towards those of the finished output."""

    reasoning = ""
    answer = ""


def split_so_far(markers: Markers, text: str, opened: bool) -> SplitText:
    """`opened`: the prompt ended inside a thought."""
    split, start, thought = SplitText(text), text.lstrip(), markers.split(text, opened)
    if markers.opening.startswith(start):
        return split
    if thought is None:
        # Where answers are marked too, any marker may turn out to be the start of one.
        if not (markers.skipping and start.startswith(markers.opening[0])):
            split.answer = text
    elif thought.answer is not None:
        split.reasoning, split.answer = thought.reasoning, thought.answer
    else:
        reach = _LONGEST_MARKER if markers.pattern else len(markers.closing)
        held = thought.reasoning.find(markers.closing[0], max(0, len(thought.reasoning) - reach))
        split.reasoning = thought.reasoning if held < 0 else thought.reasoning[:held].rstrip()
    return split
