from functools import reduce

from hypothesis import given
from hypothesis import strategies as st

from experiments.decoding.text import Text


def feed(stops, pieces):
    def step(text, piece):
        return text if text.stopped else text.extend(piece).until_stop(0, len(text.decoded))

    return reduce(step, pieces, Text(stops))


def test_a_character_split_over_tokens_appears_once_it_is_whole():
    first, rest = "語".encode()[:2], "語".encode()[2:]
    assert feed((), [b"a", first]).visible() == "a"
    assert feed((), [b"a", first]).final() == "a\ufffd"
    assert feed((), [b"a", first, rest]).final() == "a語"


def test_the_stop_string_that_starts_earliest_wins():
    assert feed(("cd", "bcde"), [b"ab", b"cdef"]).final() == "a"


def test_what_may_become_a_stop_string_is_held_back():
    assert feed(("END",), [b"an E", b"N"]).visible() == "an "
    assert feed(("END",), [b"an E", b"N", b"T"]).visible() == "an ENT"


@given(
    st.lists(st.text("abé", max_size=3), max_size=12),
    st.lists(st.text("abé", min_size=1, max_size=3), max_size=2),
)
def test_streamed_text_is_never_taken_back(pieces, stops):
    encoded = [piece.encode() for piece in pieces]
    final = feed(stops, encoded).final()
    assert not any(stop in final for stop in stops)
    assert all(final.startswith(feed(stops, encoded[:count]).visible()) for count in range(len(pieces) + 1))
