"""Mathematical expressions as an output writes them, in LaTeX or in plain notation."""

import regex

from experiments.metrics.answers.numbers import Numbers
from experiments.metrics.answers.stated import head

_TAIL = 2_000
_MATH = r"\$\$(?P<math>[^$]+)\$\$|(?<!\\)\$(?P<math>(?:\\\$|[^$\n])+)\$(?!\d)|\\[(\[](?P<math>.+?)\\[)\]]"
_LISTED = regex.compile(rf"(?s)(?:{_MATH})(?:(?:,? and|,? or|,) (?:{_MATH}))*")
_PROSE = regex.compile(
    r"(?<![\\a-zA-Z]|\\[a-z]+\{[^{}]*)(?!(?:sqrt|sin|cos|tan|log|ln|exp|pi)\b)"
    r"(?:\p{L}{3,}|\b(?:is|so|it|we|of|to|in|or|no|by|my)\b)(?= |\Z|[,.:!])|\n|(?<!\\)\$"
)


class Formulas:
    def alone(self, claim: str) -> bool:
        bare = claim.strip("* ")
        is_plain = regex.search(r"[\d\\]", bare) and not _PROSE.search(bare)
        return bool(is_plain or _LISTED.fullmatch(bare) or Numbers().alone(bare))

    def read(self, claim: str, enclosed: bool) -> str | None:
        bare = claim.strip("* ")
        if listed := _LISTED.match(bare):
            return ", ".join(listed.captures("math")).strip()
        if enclosed and ("\\" in bare or not regex.search(r"\p{L}{2} \p{L}{2}", bare)):
            return bare
        for written in (bare, head(bare).strip("* "), regex.sub(r",? (?:and|or) ", ", ", head(bare))):
            if written and (written.isalpha() or not _PROSE.search(written)):
                return written
        return Numbers().read(claim, False)

    def guess(self, text: str) -> str | None:
        """The last formula, or a number that comes after it."""
        tail = text[-_TAIL:].strip().removesuffix(".")
        if tail and (tail.isalpha() or not _PROSE.search(tail)):
            return tail
        last = next(reversed(list(_LISTED.finditer(tail))), None)
        return Numbers().guess(tail[last.end() if last else 0 :]) or (last and self.read(last[0], False))
