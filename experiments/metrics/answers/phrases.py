"""Answers that are text: a name, a word such as yes, or a list."""

import regex

from experiments.metrics.answers.checks import comparable, plain
from experiments.metrics.answers.numbers import Numbers, parse_number
from experiments.metrics.answers.stated import first_sentence, head
from experiments.metrics.text.words import SPACED_LETTER

_MARKUP = regex.compile(r"\\(?:text(?:bf)?|math(?:bf|rm))\{([^{}]*)\}|\*\*|`")
_WRAPPED = regex.compile(r"""\A["'*_$]+(?=.*\w)|(?<=\w.*)[.!,]?["'*_$]*\Z|\A[(\[](\w+)[)\]]\Z""")
_ARTICLE = regex.compile(r"\A(?:the|an?) (?=\w)")
_VERB = regex.compile(
    r"(?i)(?r)\b(?:is|are|was|were|be|has|have|had|can|did|does|(?:it|that|let)['’]s|it$)\b"
)
_SHORT_NAME = (
    r"(?<!\b(?:New|North|South|East|West|Central|Upper|Lower)\w* ){name}"
    r"(?= (?:Ocean|Sea|River|Desert|Mountains|Islands?|Empire|Dynasty)\b| \p{{Ll}}|\W*\Z)"
)
_LIST = regex.compile(r"(?i)[,/&]|\b(?:and|or|nor|not|no|yes|true|false)\b|n['’]t")
_NARROWED = regex.compile(
    r"\A\(?[A-Za-z][.)](?= (?!or\b|and\b|\W))|\A[^,]+(?=, \p{Lu}\p{Ll}[^,]*\Z)|\A.*?\b\p{Lu}(?=\. )"
)


class Phrases:
    def alone(self, claim: str) -> bool:
        return not _VERB.search(claim) and bool(claim.strip("*#_….: \n")) and not claim.endswith(":")

    def read(self, claim: str, enclosed: bool) -> str | None:
        return claim.strip() if self.alone(head(claim)) or (enclosed and _VERB.search(claim)) else None

    def guess(self, text: str) -> str | None:
        """The last sentence."""
        last = regex.split(r"(?<=[.!?。])\s+|\n", text.strip())[-1]
        return first_sentence(last).strip() or None


def spelling(answer: str) -> str:
    """Without case, typography, markup, quotes and a leading article, and with a list's commas as spaces."""
    bare = _WRAPPED.sub(r"\1", comparable(_MARKUP.sub(r"\1", answer)))
    return str(_ARTICLE.sub("", bare)).replace(", ", " ")


def gist(stated: str) -> str:
    """What a vote counts: "paris" for "Paris, of course" and for "The capital is Paris"."""
    short = head(stated)
    verb = _VERB.search(short)
    return spelling(short[verb.end() :] if verb else short) or spelling(short)


def is_phrase(stated: str, expected: str) -> bool:
    """An explanation may follow the answer. In a stated sentence, the answer must occur as whole words."""
    short = head(stated)
    if (number := parse_number(expected)) is not None and (found := Numbers().read(stated, False)):
        return parse_number(found) == number
    # "(B) Paris" gives (B), and "Paris, France" gives Paris.
    readings = [stated, short, *_NARROWED.findall(short)]
    if spelling(expected) in map(spelling, readings):
        return True
    if not holds_words(short, expected, denied=False):
        return False
    # A name may be given more fully: "the city of Paris", "William Shakespeare".
    name = rf"(?=\p{{Lu}})(?i:{regex.escape(expected.strip())})"
    rest, found = regex.subn(_SHORT_NAME.format(name=name), "", short)
    return bool(_VERB.search(short) or (found and not _LIST.search(f"{rest} {expected}")))


def holds_words(text: str, words: str, denied: bool = True) -> bool:
    """As whole words: "no" is not in "know", nor 5 in 2.5 or -5. With `denied`, also right after "not"."""
    wanted = comparable(words) or plain(words)
    if not wanted or wanted not in (said := plain(text)):
        return False
    before = rf"(?<!{SPACED_LETTER})" if regex.match(SPACED_LETTER, wanted, regex.VERSION1) else ""
    after = rf"(?!{SPACED_LETTER}|'t\b)" if regex.match(SPACED_LETTER, wanted[-1:], regex.VERSION1) else ""
    if wanted[:1].isdigit():
        before += r"(?<!\d[.,/]|(?<!\w)-)"
    if wanted[-1:].isdigit():
        after += r"(?![,/]\d|\.0*[1-9])"
    if not regex.search(r"\w", wanted):
        before, after = r"(?<![\p{Ps}\p{Pe}<>] ?)", r"(?! ?[\p{Ps}\p{Pe}<>])"
    if not denied:
        before += r"(?<!(?:not|n't) )"
    return bool(regex.search(before + regex.escape(wanted) + after, said, regex.VERSION1))
