"""The options of a multiple-choice question, as an output names them."""

import regex

from experiments.metrics.answers.checks import plain
from experiments.metrics.answers.phrases import holds_words

_DRESS = (
    r"""(?:[\s*_`"'“”$(\[{（【]|\\(?:text(?:bf)?|math(?:bf|rm))?\{|\\\("""
    r"|(?i:option|choice|letter|选项)){0,12}"
)
_EDGE = r"[\p{Cased}\d]"
# "A" and "I" are also words, and a small letter is an option only when no word follows it.
_CAPITAL = (
    rf"(?<!{_EDGE}|{_EDGE}['’.-]|°)"
    r"(?!I +(?!is\b)\p{Ll}|(?<=(?:^|[.!?:\n])[\s*\"]{0,4})A +"
    r"(?!(?:is|because|since|as|and|or|seems|fits)\b)[\p{Ll}\d])"
    rf"(?P<letter>[A-Z])(?!{_EDGE}|['’.-]{_EDGE})"
)
_LEADING = regex.compile(rf"{_DRESS}(?:{_CAPITAL}|(?<!{_EDGE})(?P<letter>[a-z])(?=[)\]}}*:.,](?!\w)|\s*\Z))")
_HEDGE = regex.compile(rf"[*)\]}}]*\s*(?:[,/&]|or\b|and\b|, or\b){_DRESS}[A-HJ-Z](?!{_EDGE}|[*)\]]* is\b)")
_MENTIONED = regex.compile(
    rf"(?<!(?i:(?:not|n't|never)(?: (?:be|choose|pick|select))?|nor|neither|than|unlike|out) {_DRESS})"
    rf"(?:{_CAPITAL}|(?<=\s\()(?P<letter>[a-z])(?=\)))"
    r"(?![*)\]]* (?:is|are)(?: not|n't| wrong| incorrect| false))"
)
_OPTION_LINE = regex.compile(r"^[ \t*-]*\(?([A-Za-z])[.):][ *]+(\S.*)$", regex.MULTILINE)


class Choices:
    """Reads a capital letter. "A or B" is read as it stands, and so is no option."""

    def __init__(self, prompt: str) -> None:
        # With few-shot examples, the last question's options replace the earlier ones.
        self._options = {
            letter.upper(): plain(words).rstrip(".") for letter, words in _OPTION_LINE.findall(prompt)
        }

    def alone(self, claim: str) -> bool:
        found = _LEADING.match(claim)
        ends = found and regex.match(r"[)\]}*_`$:.）】]| - |\s*\Z", claim, pos=found.end())
        return bool(ends) or plain(claim) in self._options.values()

    def read(self, claim: str, enclosed: bool) -> str | None:
        if found := _LEADING.match(claim):
            return claim if _HEDGE.match(claim, found.end()) else str(found["letter"]).upper()
        return (
            self.guess(claim) if len(claim) < 20 + max(map(len, self._options.values()), default=0) else None
        )

    def guess(self, text: str) -> str | None:
        """The only option that is mentioned and not ruled out, by its letter or else by its words."""
        letters = {found["letter"].upper() for found in _MENTIONED.finditer(text)}
        if len(self._options) > 1:
            letters = letters & self._options.keys() or {
                letter for letter, words in self._options.items() if holds_words(text, words, denied=False)
            }
        return letters.pop() if len(letters) == 1 else None
