"""Which option of a multiple-choice question an output picks."""

import regex

from experiments.metrics.answers.boxes import final_boxes
from experiments.metrics.answers.checks import plain

_DRESS = r"""(?:[\s*_`"'“”$(\[{（【]|\\(?:text(?:bf)?|math(?:bf|rm))?\{|\\\(){0,12}"""
_EDGE = r"[\p{Cased}\d]"
# "A" and "I" are also words, and a small letter is an option only when nothing follows it.
_CAPITAL = (
    rf"(?<!{_EDGE}|{_EDGE}['’.-]|°)"
    r"(?!I +(?!is\b)\p{Ll}|(?<=(?:^|[.!?:\n])[\s*\"]{0,4})A +"
    r"(?!(?:is|because|since|as|and|or|seems)\b)[\p{Ll}\d])"
    rf"(?P<letter>[A-Z])(?!{_EDGE}|['’.-]{_EDGE})"
)
_SMALL = rf"(?<!{_EDGE}|['’.])(?P<letter>[a-z])(?=[)\]}}*:]|[.,](?!\w)|[ \t]*(?:\n|\Z))"
_LETTER = rf"(?:{_CAPITAL}|{_SMALL})"
_NAMED = rf"(?:(?i:option|choice|letter|选项){_DRESS})?"
_HEDGE = regex.compile(rf"[*)\]]*\s*(?:,|/|&|or\b|and\b|, or\b){_DRESS}[A-HJ-Z](?!{_EDGE}|[*)\]]* is\b)")

_STATED = regex.compile(
    r"(?:(?i:\b(?:answer|(?:correct|right|best|my) (?:option|choice|one))\b"
    r"(?: to [^.\n]{1,60}?)?[*_]*(?: (?:is|would be|must be|should be|seems to be))?(?: therefore| clearly)?"
    r"|\b(?:choose|pick|select|go with)\b)|答案[是为]?|选择?)"
    rf"[*_]* ?[:：=-]?{_DRESS}{_NAMED}{_LETTER}"
    rf"|{_CAPITAL}[*)\]]* (?i:is (?:the )?(?:correct|right|best|answer))\b"
)
_LEADING = regex.compile(
    rf"{_DRESS}{_NAMED}(?P<letter>[A-Za-z])(?:[)\]}}*_`$:）】。]|[.,](?!\w)| - |\s*(?:\n|\Z))"
)
_MENTIONED = regex.compile(
    rf"(?<!(?i:not|n't|nor|neither|than) {_DRESS}{_NAMED})(?:{_CAPITAL}|(?<=\s\()(?P<letter>[a-z])(?=\)))"
    r"(?![*)\]]* (?:is|are)(?: not|n't| wrong| incorrect| false))"
)
_OPTION_LINE = regex.compile(r"^[ \t*-]*\(?([A-Za-z])[.):][ *]+(\S.*)$", regex.MULTILINE)


def picked_option(text: str, prompt: str = "") -> str | None:
    """A capital letter. None if the output picks none, or several."""
    if boxes := final_boxes(text):
        boxed = _LEADING.match(boxes[-1])
        if boxed:
            return str(boxed["letter"]).upper() if len(boxes) == 1 else None
    if stated := list(_STATED.finditer(text)):
        return None if _HEDGE.match(text, stated[-1].end()) else str(stated[-1]["letter"]).upper()
    listed = {letter.upper() for letter, _ in _OPTION_LINE.findall(text)}
    if (leading := _LEADING.match(text)) and len(listed) < 2:
        return None if _HEDGE.match(text, leading.end("letter")) else str(leading["letter"]).upper()
    # With few-shot examples, the last question's options replace the earlier ones.
    options = {letter.upper(): plain(words).rstrip(".") for letter, words in _OPTION_LINE.findall(prompt)}
    letters = {found["letter"].upper() for found in _MENTIONED.finditer(text)}
    if len(options) > 1:
        said = plain(text)
        letters = letters & options.keys() or {
            letter
            for letter, words in options.items()
            if words and regex.search(rf"(?<!{_EDGE}|not |\d\.){regex.escape(words)}(?!{_EDGE}|\.\d)", said)
        }
    return letters.pop() if len(letters) == 1 else None
