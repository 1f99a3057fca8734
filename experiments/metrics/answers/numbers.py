"""Numbers as people and LaTeX write them, and which of a text's numbers is its answer."""

import unicodedata
from decimal import Decimal
from fractions import Fraction

import regex

from experiments.metrics.answers.boxes import final_boxes

_MOST_DIGITS = 10_000
"""Past this a number is a loop, and arithmetic on it would be slow."""
_CUE_REACH = 200

_SEPARATOR = r"(?:,\\!\s?|\{,\}|\\[, ]|[,'’\u00a0\u2009\u202f])"
_DECIMAL = (
    rf"(?:(?:\d{{1,3}}(?:{_SEPARATOR}\d{{3}})+(?!\d)|\d{{1,2}}(?:,\d\d){{1,4}},\d{{3}}(?!\d)|\d++)(?:\.\d++)?"
    r"|(?<![\w.])\.\d++)(?:[eE][-+]?\d{1,4}(?!\d))?"
)
_VULGAR = "[¼-¾⅐-⅞]"
_NUMBER = regex.compile(
    rf"""
    # A hyphen after a word or number is a range or a subtraction, not a sign.
    (?:(?<![\d\p{{Cased}})\]}}%-])(?P<sign>[-+])(?:\\?\p{{Sc}})?)?
    (?:
        (?:(?P<whole>\d++)\ ?)?\\[dtc]?frac\ *
            (?:\{{\ *(?P<top>-?{_DECIMAL})\ *\}}|(?P<top>\d))\ *
            (?:\{{\ *(?P<bottom>-?{_DECIMAL})\ *\}}|(?P<bottom>\d))
      | (?:(?P<whole>\d++)\ ?)?(?P<vulgar>{_VULGAR})
        # Three parts make a date.
      | (?<!\d/)(?:(?P<whole>\d++)\ (?=\d\d?/\d))?(?P<top>{_DECIMAL})[/⁄](?P<bottom>{_DECIMAL})(?!/\d)
      | (?:(?P<factor>{_DECIMAL})\ *(?:\\times|\\cdot|[×x*·])\ *(?=10\^))?
            (?P<top>{_DECIMAL})\^(?:\{{(?P<power>-?\d{{1,3}})\}}|(?P<power>-?\d{{1,3}})(?!\d))
        # The 2 of cm^2 belongs to the unit.
      | (?<![\p{{L}}}}]\^\{{?-?)(?P<top>{_DECIMAL})
    )""",
    regex.VERBOSE,
)
_PART_BEFORE = regex.compile(r"(?:\\sqrt(?:\[\d\])? ?\{?|√\(?|sqrt\(|\}\{|\\[dtc]?frac\{|[π})]/)\Z")
_PART_AFTER = regex.compile(r" ?(?:\\pi\b|π|\\sqrt|√)")
_DECORATION = regex.compile(
    r"\^\s*\{?\\circ\}?|\\(?:text|mbox|mathrm)\s*\{[^{}\d]*\}(?:\^\{?\d\}?)?|\\?[\p{Sc}%°]|\\[!;: ]"
    r"|\\(?:text(?:bf)?|math(?:bf|rm)|mbox|displaystyle)\b|(?<![\\\w])(?!pi\b|sqrt|sin\b|cos\b|tan\b|log\b|ln\b)\p{L}{2,}|\*\*|\.\s*\Z"
)
_MARKED = regex.compile(r"^#### *(\S+) *$|(?<=\S) #### *(\S+) *$", regex.MULTILINE)
_CUE = regex.compile(
    r"(?i)(?:\banswer\s+is|\bfinal\s+answer|(?P<heading>\banswer(?=\**:))|答案[是为]?)"
    r"(?:[\s:：*_\p{Sc}]|\\[(\[$]){0,12}"
)
_GOES_ON = regex.compile(r" *(?:[-+*/×x÷=] *[\p{Sc}(]?\d|\\times|\\cdot|or\b)|[^.\n]{0,80}=")
SECOND_THOUGHTS = regex.compile(
    r"(?i)\b(?:wait|actually|but|however|instead|correction|sorry|wrong|no(?=[,.!]))\b"
)


def parse_number(text: str) -> Fraction | None:
    """The number that is the whole of `text`, if it is one. It may have a currency or a per cent sign."""
    # Most expected answers are so, and each is read whenever its experiment is.
    if text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS:
        return Fraction(Decimal(text))
    bare = regex.sub(r"\A\\?\p{Sc}\s*|\s*\\?[\p{Sc}%]\Z", "", _plain(text).strip())
    found = _NUMBER.fullmatch(bare)
    return _value(found) if found else None


def final_number(text: str) -> str | None:
    """As written: the last box, else a line "#### 18", else what the answer is said to be, else the last.

    It is an expression, which `parse_number` refuses, where that is what the text ends on.
    """
    text = _plain(text)
    if boxes := final_boxes(text):
        bare = _DECORATION.sub("", boxes[-1].rpartition("=")[2]).strip()
        bare = bare[1:-1].strip() if bare.startswith("{") and bare.endswith("}") else bare
        bare = regex.sub(r"(?<=\d) +[gmsL]\Z|(?<=\A-) +", "", bare)
        return bare if parse_number(bare) is not None else boxes[-1]
    marked = [(line[1] or line[2]).removesuffix(".") for line in _MARKED.finditer(text)]
    if marked and parse_number(marked[-1]) is not None:
        return marked[-1]
    found = _stated(text) or next(reversed(list(_NUMBER.finditer(text))), None)
    if found is None:
        return None
    before = _PART_BEFORE.search(text[max(0, found.start() - 12) : found.start()])
    after = _PART_AFTER.match(text, found.end())
    if not (before or after):
        return str(found[0])
    start, end = found.start() - len(before[0] if before else ""), (after or found).end()
    whole = text[max(0, start - 40) : start].rpartition(" ")[2] + text[start:end]
    return (whole + regex.match(r"\S{0,40}", text, pos=end)[0]).strip("$.,\n")


def _stated(text: str) -> regex.Match[str] | None:
    """The number in "the answer is 18", unless it opens a calculation or is taken back."""
    cue = next(reversed(list(_CUE.finditer(text))), None)
    if cue is None or not (found := _NUMBER.match(text, cue.end())):
        return None
    rest = text[found.end() :]
    # "Answer:" also heads whole solutions, which may begin with a number.
    heads_more = cue["heading"] and not regex.match(r"[\W_]*?(?:\n|\Z)", rest[:_CUE_REACH])
    opens_list = regex.match(r"[.)] ", rest) and "\n" in cue[0]
    return None if heads_more or opens_list or _GOES_ON.match(rest) or SECOND_THOUGHTS.search(rest) else found


def _plain(text: str) -> str:
    return text.translate(str.maketrans("−–－．／", "---./"))


def _value(found: regex.Match[str]) -> Fraction | None:
    if len(found[0]) > _MOST_DIGITS:
        return None
    top, bottom = found["top"], found["bottom"]
    if found["vulgar"]:
        top, bottom = unicodedata.normalize("NFKC", found["vulgar"]).split("⁄")
    try:
        value = _decimal(top) / _decimal(bottom or "1")
        if found["power"]:
            if len(top) > 20 or "e" in top.lower():
                return None
            value = value ** int(found["power"]) * _decimal(found["factor"] or "1")
    except ZeroDivisionError:
        return None
    value += _decimal(found["whole"] or "0")
    return -value if found["sign"] == "-" else value


def _decimal(digits: str) -> Fraction:
    return Fraction(Decimal(regex.sub(_SEPARATOR, "", digits)))
