"""Words, n-grams and repeats: what every repetition metric and chart counts."""

import functools
from collections.abc import Hashable, Iterator, Sequence

import regex

SPAN_WORDS = 4
"""A run of this many words that occurred before counts as a repeat."""

# Scripts without spaces, in which a whole loop would be one word: Han, kana and Yi, and those that Unicode
# breaks by dictionary (Thai, Lao, Khmer, Burmese) or by syllable (Javanese, Balinese). Emoji too.
_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}\p{Line_Break=Complex_Context}\p{Javanese}\p{Balinese}"
    r"\p{Emoji_Presentation}]"
)
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\p{{Join_Control}}]--{_UNSPACED}]"
_MARK = rf"[^\s\p{{L}}\p{{N}}{_UNSPACED}]"
WORD = regex.compile(
    # Plain words, which are most of them, need none of Unicode's tables.
    r"[A-Za-z]++[,.]?(?=\s)"
    rf"|{_MARK}*+{SPACED_LETTER}++(?:(?:['’]|(?<=\d)[.,:](?=\d)){SPACED_LETTER}++)*+{_MARK}*+"
    rf"|{_MARK}++|(?=\S)\X",
    regex.VERSION1,
)
"""A word keeps its punctuation, and ends with it: "again-and-again" is three."""


def ngrams(text: str, n: int) -> list[tuple[str, ...]]:
    words = WORD.findall(text)
    return list(zip(*(words[start:] for start in range(n)), strict=False))


@functools.lru_cache(maxsize=1)
def repeat_lengths(text: str) -> tuple[int, ...]:
    """For each word, the length of the longest run that ends there and also ended at an earlier word.

    It builds a suffix automaton, which takes linear time even on the loops that we are looking for.
    """
    moves: list[dict[str, int]] = [{}]
    link, length = [-1], [0]
    last = 0
    lengths = []
    for word in WORD.findall(text):
        state, last = last, len(moves)
        moves.append({})
        link.append(0)
        length.append(length[state] + 1)
        while state >= 0 and word not in moves[state]:
            moves[state][word] = last
            state = link[state]
        if state >= 0:
            target = link[last] = moves[state][word]
            if length[target] != length[state] + 1:
                clone = link[last] = len(moves)
                moves.append(dict(moves[target]))
                link.append(link[target])
                length.append(length[state] + 1)
                link[target] = clone
                while state >= 0 and moves[state].get(word) == target:
                    moves[state][word] = clone
                    state = link[state]
        lengths.append(length[link[last]])
    return tuple(lengths)


def repeated_spans(text: str) -> list[tuple[int, int]]:
    """Character ranges of the runs of `SPAN_WORDS` or more words that occurred earlier in the text."""
    words = list(WORD.finditer(text))
    spans: list[tuple[int, int]] = []
    for index, length in enumerate(repeat_lengths(text)):
        if length >= SPAN_WORDS:
            start = words[index - SPAN_WORDS + 1].start()
            if spans and start <= spans[-1][1]:
                start = spans.pop()[0]
            spans.append((start, words[index].end()))
    return spans


def ends_in_loop(items: Sequence[Hashable]) -> bool:
    """Whether the same phrase of two or more items comes three times in a row at the end."""
    return any(length >= 3 * max(period, 2) for period, length in looping_tails(items))


def looping_tails(items: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The period and the length of each tail that is one phrase at least twice over."""
    backwards = items[::-1]
    border = [0] * len(backwards)
    for index in range(1, len(backwards)):
        matched = border[index - 1]
        while matched and backwards[index] != backwards[matched]:
            matched = border[matched - 1]
        border[index] = matched + (backwards[index] == backwards[matched])
        period = index + 1 - border[index]
        if index + 1 >= 2 * period:
            yield period, index + 1
