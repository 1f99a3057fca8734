"""Numbers as people and LaTeX write them."""

import unicodedata
from decimal import Decimal
from fractions import Fraction

import regex

from experiments.metrics.answers.stated import head

_MOST_DIGITS = 10_000
"""Past this a number is a loop, and arithmetic on it would be slow."""

_SEPARATOR = r"(?:,\\!\s?|\{,\}|\\[, ]|[,'’\u00a0\u2009\u202f])"
_DECIMAL = (
    rf"(?:(?:\d{{1,3}}(?:{_SEPARATOR}\d{{3}})+(?!\d)|\d{{1,2}}(?:,\d\d){{1,4}},\d{{3}}(?!\d)|\d++)(?:\.\d++)?"
    r"|(?<![\w.])\.\d++)(?:[eE][-+]?\d{1,4}(?!\d))?"
)
SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "亿": 8}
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
    )(?:\ ?(?P<scale>{"|".join(SCALES)})(?![a-z]))?""",
    regex.VERBOSE,
)
_PART_BEFORE = regex.compile(r"(?:\\sqrt(?:\[\d\])? ?\{?|√\(?|sqrt\(|\}\{|\\[dtc]?frac\{|[π})]/)\Z")
_PART_AFTER = regex.compile(r" ?(?:\\pi\b|π|\\sqrt|√)")
_DRESS = regex.compile(
    r"\\(?:text(?:bf)?|math(?:bf|rm)|mbox)\s*\{([^{}]*)\}|\^\s*\{?\\circ\}?|\\?[\p{Sc}%°]|\\[()\[\]]|\*\*"
    r"""|\\displaystyle|\A\W*?(?:about|approximately|roughly|exactly|equal to|≈|~)|["`]|\A[*_']|[*_']\Z"""
)
_NO_UNIT = r"(?:pi|sqrt|sin|cos|tan|log|ln|or|to|plus|minus|times|squared|cubed)\b"
_UNIT = regex.compile(rf"(?:\\?[ ,;!])*+(?:(?!{_NO_UNIT})(?:\p{{L}}{{2,}}|[gmsLCF\p{{Han}}]\b)\S*)?[ .]*")
_GOES_ON = regex.compile(
    r" *(?:(?:[-+*/×x÷]|or|to|plus|minus|times) *(?:[(\d]|\Z)|\\[a-z]|[√π^]|pi\b|, ?-?\d+\Z)"
    r"|[a-z]\b(?<![gms])"
)
_RESULT = regex.compile(r"(?r)=|\\approx|\b(?:makes?|equals?|gives?|is|are)\b(?= *-?\d)")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_WORDS = {word: str(value) for value, word in enumerate(_SMALL.split())}


def parse_number(text: str) -> Fraction | None:
    """The number that is the whole of `text`, if it is one. It may have a currency or a per cent sign."""
    # Most expected answers are so, and each is read whenever its experiment is.
    if text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS:
        return Fraction(Decimal(text))
    bare = regex.sub(r"\A\\?\p{Sc}\s*|\s*\\?[\p{Sc}%]\Z", "", _plain(text).strip())
    found = _NUMBER.fullmatch(bare)
    return _value(found) if found else None


class Numbers:
    """Reads a number as it is written. Where the answer is an expression, it gives that, and not a part."""

    def alone(self, claim: str) -> bool:
        found = _NUMBER.match(bare := _undressed(claim))
        return bool(found and _UNIT.fullmatch(bare, found.end()))

    def read(self, claim: str, enclosed: bool) -> str | None:
        bare = _undressed(head(claim.replace("- ", "-", 1) if enclosed else claim))
        bare = regex.split(r" (?:when|where|if|for|and the) ", bare)[0]
        if (result := _RESULT.search(bare)) and (result[0] == "=" or _NUMBER.match(bare)):
            bare = _undressed(bare[result.end() :])
        if found := _NUMBER.match(bare):
            return bare if _GOES_ON.match(bare, found.end()) else str(found[0])
        return claim if enclosed and not regex.search(r"(?<![\\a-z])[a-z]{2,} |\A\W*\Z", claim) else None

    def guess(self, text: str) -> str | None:
        """The last number."""
        text = _plain(text)
        if (found := next(reversed(list(_NUMBER.finditer(text))), None)) is None:
            return None
        before = _PART_BEFORE.search(text[max(0, found.start() - 12) : found.start()])
        after = _PART_AFTER.match(text, found.end())
        if not (before or after):
            return str(found[0])
        start, end = found.start() - len(before[0] if before else ""), (after or found).end()
        whole = text[max(0, start - 40) : start].rpartition(" ")[2] + text[start:end]
        return (whole + regex.match(r"\S{0,40}", text, pos=end)[0]).strip("$.,\n")


def _undressed(claim: str) -> str:
    """Without markup, currency and "about", and with a small number in digits."""
    bare = regex.sub(r"\A[{(\[]([^,]*)[})\]]\Z", r"\1", _DRESS.sub(r"\1", _plain(claim).strip()).strip())
    word = regex.match(r"[A-Za-z]+(?=(?: (?!of|hundred)\w+)?\Z)", bare)
    return _WORDS.get(word[0].lower(), word[0]) + bare[word.end() :] if word else str(bare)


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
    value *= 10 ** SCALES.get(found["scale"], 0)
    return -value if found["sign"] == "-" else value


def _decimal(digits: str) -> Fraction:
    return Fraction(Decimal(regex.sub(_SEPARATOR, "", digits)))
