"""IFEval's checkers, from the if-verifiable package. They run in a child, as they use global state."""

import functools
import random
from collections.abc import Mapping, Sequence
from typing import Any

import langdetect
import nltk
from if_verifiable import IFEvalSample, evaluate_output_for_sample
from if_verifiable.ifeval import INSTRUCTION_DICT, instructions_util

from experiments.errors import InputError, one_line, suggestion

Arguments = Sequence[Mapping[str, Any] | None]

_LETTER_FREQUENCY = "keywords:letter_frequency"
_NEED_SENTENCES = {"length_constraints:number_sentences", "change_case:capital_word_frequency"}


class _CharacterFrequency(INSTRUCTION_DICT[_LETTER_FREQUENCY]):
    """IFEval asks for # and ! too, in place of which the package would count a random letter."""

    def build_description(self, *, letter: str, **others: Any) -> None:
        super().build_description(letter=letter, **others)
        if len(letter.strip()) != 1:
            raise ValueError(f"letter must be one character, got {letter!r}")
        self._letter = letter.strip().lower()


def prepare() -> None:
    INSTRUCTION_DICT[_LETTER_FREQUENCY] = _CharacterFrequency
    langdetect.DetectorFactory.seed = 0
    if not _has_sentence_model():
        untrained = nltk.tokenize.PunktSentenceTokenizer()
        instructions_util.count_sentences = lambda text: len(untrained.tokenize(text))
        nltk.tokenize.sent_tokenize = lambda text, language: untrained.tokenize(text)


@functools.cache
def _has_sentence_model() -> bool:
    """NLTK's packages hold none, and its download is out of reach of many machines."""
    try:
        nltk.data.find("tokenizers/punkt_tab/english/")
    except LookupError:
        return False
    return True


def followed(
    answer: str, prompt: str, names: list[str], arguments: Arguments
) -> tuple[list[bool], list[bool]]:
    """For each instruction, strictly and loosely."""
    # A checker draws any argument that it finds missing or unusable.
    random.seed(0)
    sample = IFEvalSample(0, prompt, names, list(map(_given, arguments)))
    results, _ = evaluate_output_for_sample("ifeval", sample, answer)
    if not results:
        return [False] * len(names), [False] * len(names)
    return [each.strict_pass for each in results], [each.loose_pass for each in results]


def review(prompts: Mapping[int, tuple[list[str], Arguments]]) -> list[str]:
    """Warnings. Raises InputError for an instruction that the package would skip or fail on."""
    for number, (names, arguments) in prompts.items():
        for name, given in zip(names, arguments, strict=True):
            if name not in INSTRUCTION_DICT:
                raise InputError(
                    f"prompt {number}: unknown instruction {name!r}: {suggestion(name, INSTRUCTION_DICT)}"
                )
            try:
                INSTRUCTION_DICT[name](name).build_description(**_given(given))
            except (TypeError, ValueError, AttributeError) as error:
                raise InputError(f"prompt {number}: the kwargs of {name}: {one_line(error)}") from None
    if _has_sentence_model() or not any(_NEED_SENTENCES.intersection(names) for names, _ in prompts.values()):
        return []
    return [
        "ifeval: NLTK's English sentence model is missing, so an abbreviation can end a sentence. "
        "For the published scoring run `python -m nltk.downloader punkt_tab`, then `workbench score`"
    ]


def _given(arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    """Parquet gives every instruction all the arguments, and may turn 3 into 3.0."""
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in (arguments or {}).items()
        if value is not None
    }
