"""Finding the answer that an output gives. Every check shares this, and adds only a `Reader`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

import regex

_REACH = 1_000
"""The most characters of one claim, which keeps the search linear on loops."""
GUESSED, OPENING, TENTATIVE, SAID, FINAL = range(5)
"""The ranks of an answer, from the least sure."""


class Statement(NamedTuple):
    """A place where a text gives an answer. The last one of the highest rank counts."""

    rank: int
    end: int
    claim: str
    enclosed: bool = False
    """In a box, a tag or JSON, so that all of the claim is the answer."""
    sentence: bool = False
    """The claim may be a sentence that holds the answer: "Final answer: she has 18 eggs"."""


class Reader(Protocol):
    """What one kind of answer looks like."""

    def alone(self, claim: str) -> bool:
        """Whether this is an answer and nothing else."""

    def read(self, claim: str, enclosed: bool) -> str | None:
        """The answer that the claim begins with."""

    def guess(self, text: str) -> str | None:
        """The likeliest answer of a text that states none."""


_BOX = regex.compile(r"\\(?:boxed|fbox|framebox)(?:\s*\{|\s+(?P<bare>[^\s$]+))")
_BRACE = regex.compile(r"(?s)\\.|[{}]")
_LISTING = regex.compile(r"(?:[\s$,]|\\[()]|\\q?quad|\\text\{\s*(?:and|or)\s*\}|and|or){0,12}")
_MARKED = regex.compile(
    r"(?is)<(?P<tag>(?:final[_ -]?)?answer)>(?P<claim>[^<]*+(?:<(?!/?(?P=tag)>)[^<]*+)*+)</(?P=tag)>"
    r"|(?<!\S)#### *+(?P<claim>[^\s\p{L}]*\d\S*|\(?[A-Z]\)?) *$",
    regex.MULTILINE,
)
_KEY = regex.compile(r'(?i)"(?:(?:final|correct)[_ -]?)?(?:answer|(?P<other>result|choice|option))"\s*:\s*')
_WORD = r"answers?|antwort|réponse|respuesta|resposta|risposta|antwoord|odpowiedź|ответ"
_ADVERB = r"(?:,? (?:therefore|thus|then|clearly|actually|indeed|still|simply|just|definitely|probably)\b,?)?"
# What introduces an answer: "the final answer is", "**Answer:**", "答案是", "I choose".
_CUE = regex.compile(
    r"(?im)(?:\b(?P<final>final\s+)?"
    rf"(?:{_WORD}|(?<=(?:correct|right|best|my|final) )(?:option|choice|result))\b"
    r"""(?P<final> finale?)?(?: correct[ae])?(?P<part> (?:to|for) [^.:\n]{1,60}?)?(?: here)?[*_'"]*"""
    rf"(?:{_ADVERB} (?:is|are|was|ist|lautet|est|es|é|è|(?:must|should|will) be"
    rf"|(?P<tentative>(?:would|might|could|may|seems to) be))\b{_ADVERB}"
    r"|(?<=['’])s\b|(?P<heading> ?[:：=]| [-–—] |(?<=^[#* ]+(?:final )?answer\**) *$))"
    r"|(?P<final>最终)?(?:答案|答え|정답)[是为は은:：]|<answer>"
    r"|(?P<tentative>\b(?:choose|pick|select|go with)\b|选择?)(?=[\s*(]*(?:option )?\(?(?-i:[A-Z])\b))"
    r"(?: (?:as follows|the following|simple|clear|obvious|easy|well known|this)[:.])?"
    r"(?:[\s:：]|[*_]{2,}|(?<=\n)[-*] )*+"
)
# "Bergen is the answer", "B is correct".
_CUE_AFTER = regex.compile(
    r"(?<=^|[.,:;!?] |\b(?i:so|thus|therefore|hence) )(?!(?i:this|that|it|here|which|what|so|thus)\b)"
    r"(?P<claim>(?:[^\s.,:;!?]|[.,](?=\d)){1,30}+(?: [^\s.,:;!?]{1,30}+){0,3}?)"
    r" is the (?:(?:correct|right|best|final) )?(?:answer|option|choice)\b"
    r"|\b(?P<claim>[A-Z])[*)\]]* is (?:the )?(?:correct|right|best)\b(?! only| if| when| for)",
    regex.MULTILINE,
)
# What comes before a cue that gives no answer, and before one that gives only a tentative answer.
_DISOWNED = regex.compile(
    r"(?ir)(?:\b(?:not|never|if|whether|unless|suppose|assum(?:e|ing)|might|may|could|tempt\w+|why"
    r"|(?:some|many|others|people|students)(?: \w+)? (?:say|think|believe|guess))|n['’]t)"
    r"(?: (?!so\b|but\b|then\b)\w+){0,3} \Z"
    r"|\b(?:wrong|incorrect|common|popular|naive|previous|earlier|original|initial|first|your|his|her|their"
    r"|another|other|some|many|people|students|avoid|to) \Z"
)
_CONDITION = regex.compile(
    r"(?ir)\b(?:(?:if|had|otherwise|without)\b[^.!?\n]*"
    r"|(?:an?|another|second|next|worst|least)(?: [\w'’]+){0,2} )\Z"
)
_SENTENCE_END = regex.compile(
    r"[\n。！？]|</|(?<!\b(?:St|Mrs?|Ms|Dr|Mt|vs))(?:(?<=\w)[!?]|\.)(?=[*_\"'”’]*(?:\s|\Z))"
    # Initials, as in John F. Kennedy and J. K. Rowling.
    r"(?!(?<=\p{Lu}\p{Ll}*\.? \p{Lu}\.) \p{Lu}\p{Ll}*+(?! \p{Ll})"
    r"|(?<=\b\p{Lu}\.) \p{Lu}(?:\.|\p{Ll}+ \p{Lu}\p{Ll}))"
)
_EXPLANATION = regex.compile(
    r"(?i)(?<=\S),? (?:because|since|which|but|although|so that|due to|as (?:it|the|there|we|shown)"
    r"|and (?:it|this|that|we|not)|rather than)\b"
    r"|[;:] |，|(?<=\S) \((?=[\w$])|, (?:the|an?|as|so|not|and the|it|i|of course|who)\b"
    r"| ?—| [-–] (?=\p{L}{2})|(?<=\A\W*(?:yes|no|true|false)\W*),"
)
# Further reasoning that leads somewhere, as opposed to an explanation.
_WORKING = regex.compile(
    r"(?is)(?!\W*(?:expla|reason|solution|here|why)).*?(?:=|\b(?:so|therefore|thus|hence)\b)"
)
_DOUBT = regex.compile(
    r"(?i)(?P<admits>\b(?:(?:that|this|it)(?:['’]s| is| was) (?:wrong|incorrect|not (?:right|correct))"
    r"|I (?:made an? (?:mistake|error)|was wrong|forgot|misread|miscounted)|my mistake|scratch that"
    r"|correction:|(?:wait|oops)[,.!:—](?![^\n]{0,60}(?:check|verif|confirm|\?))))"
    r"|\b(?:actually|on second thought|on reflection|(?:wait|no|sorry)[,.!:—])"
)
_CORRECTION = regex.compile(
    r"(?i)[^\n]{0,40}?\b(?:(?:it|that)(?:['’]s| is| (?:should|must) be)|I meant?|make that)(?: actually)? "
)
# "The result is 18" and "**18**" may be a step on the way, so they count only if nothing is worked out later.
_HINT = regex.compile(
    r"(?i)\*\*(?P<claim>[^*\n]{1,60})\*\*(?!:)"
    r"|\bthe (?:result|solution|total|sum|difference|product|value) is:? (?P<claim>(?:[^.\n]|\.\d){1,60})"
)
_FURTHER_STEP = regex.compile(
    r"(?i)=|\b(?:so|therefore|thus|hence|then|now|finally|next|after|but|"
    r"gives?|makes?|leaves?|left|gets?|equals?|totals?|is|are|be|ha(?:s|ve))\b"
)
_NEXT_QUESTION = regex.compile(
    r"\n(?:Q|Question|Problem)(?: \d+)?:|\n\n[^\n]*\?\n(?:\(?[A-Za-z][.)] [^\n]*\n)*+\n?(?:A|Answer):"
)


def find_answer(text: str, reader: Reader, cut_off: bool = False, least: int = GUESSED) -> str | None:
    """The answer that the text states or opens with. Failing that, a text that is whole gets a guess."""
    own = own_part(text)
    if own != text and ((found := _find(own, reader, False, least)) or least > OPENING):
        return found
    return _find(text, reader, cut_off, max(least, OPENING) if cut_off else least)


def own_part(text: str) -> str:
    """Up to where a base model goes on to ask itself another question, and to answer it."""
    question = _NEXT_QUESTION.search(text, len(text) - len(text.lstrip()))
    own = text[: question.start() if question else None]
    return text if own.rstrip().endswith(":") else own


def head(claim: str) -> str:
    """Without an explanation that follows: "Bergen" of "Bergen, not Oslo"."""
    return str(_EXPLANATION.split(claim, maxsplit=1)[0])


def first_sentence(text: str, start: int = 0) -> str:
    end = _SENTENCE_END.search(text, start, start + _REACH)
    return text[start : end.start()] if end else text[start:] if len(text) - start < _REACH else ""


def _find(text: str, reader: Reader, cut_off: bool, least: int) -> str | None:
    for statement in sorted(_statements(text, reader), reverse=True):
        if statement.rank < least or (cut_off and statement.rank != OPENING and _breaks_off(text, statement)):
            continue
        found = reader.read(statement.claim, statement.enclosed)
        if found is None and (statement.sentence or statement.enclosed):
            found = reader.guess(statement.claim)
        if found is not None:
            return _corrected(found, text[statement.end :], reader, cut_off) or found
    return reader.guess(text) if least == GUESSED else None


def _breaks_off(text: str, statement: Statement) -> bool:
    """The 12 of "The answer is 12" may be the start of 125, and half a sentence holds no answer yet."""
    return statement.end == len(text) and (statement.sentence or text[-1].isdigit())


def _corrected(stated: str, rest: str, reader: Reader, cut_off: bool) -> str | None:
    """The answer that replaces a stated one, where the rest of the text takes that back."""
    if not (doubts := list(_DOUBT.finditer(rest[:_REACH]))):
        return None
    for doubt in reversed(doubts):
        correction = _CORRECTION.match(rest, doubt.end())
        claim = first_sentence(rest, (correction or doubt).end()).strip()
        # "Actually, it is a large city" is a remark. A correction looks like what it replaces.
        alike = (
            claim[:1].islower() == stated[:1].islower() and head(claim).count(" ") <= stated.count(" ") + 1
        )
        is_whole = not (cut_off and rest.endswith(claim))
        if (correction or not claim[:1].islower()) and alike and is_whole and reader.alone(head(claim)):
            return reader.read(claim, False)
    before, after = rest[: doubts[0].start()], rest[doubts[0].end() :]
    reworked = (
        any(doubt["admits"] for doubt in doubts) and _WORKING.match(after) and not regex.search(r"\d", before)
    )
    return _find(after, reader, cut_off, GUESSED if reworked and not cut_off else TENTATIVE)


def _statements(text: str, reader: Reader) -> Iterator[Statement]:
    if box := last_box(text):
        yield box
    for marked in _MARKED.finditer(text):
        if claim := marked["claim"].strip():
            claim = _find(claim, reader, False, TENTATIVE) or claim
            yield Statement(FINAL, marked.end(), claim, enclosed=True)
    for key in _KEY.finditer(text):
        with suppress(ValueError, RecursionError):
            value, length = json.JSONDecoder().raw_decode(source := text[key.end() : key.end() + _REACH])
            if isinstance(value, dict):
                value = list(value.values())[:1]
            if isinstance(value, list):
                value = ", ".join(map(str, value))
            claim = value if isinstance(value, str) else source[:length]
            yield Statement(SAID if key["other"] else FINAL, key.end() + length, claim, enclosed=True)
    for cue in _CUE.finditer(text):
        if statement := _after_cue(text, cue, reader):
            yield statement
    for cue in _CUE_AFTER.finditer(text):
        if not _DISOWNED.search(text, max(0, cue.start() - 60), cue.start()) and reader.alone(cue["claim"]):
            yield Statement(TENTATIVE, cue.end(), cue["claim"])
    for hint in _HINT.finditer(text):
        if reader.alone(head(hint["claim"])) and not _FURTHER_STEP.search(text, hint.end()):
            yield Statement(GUESSED, hint.end(), hint["claim"])
    opening = first_sentence(text, start := len(text) - len(text.lstrip()))
    end = start + len(opening)
    # "1. Add them" opens a list, as "A. Lyon" may, and "12" over "+ 5" opens a sum.
    goes_on = regex.match(r"\s*(?:\W*1[.)] +\S|\W*A[.)].*\s+\W*B[.)] |.*\n\s*[+×=] )", text[:_REACH])
    if not goes_on and reader.alone(head(opening) if end < len(text) else opening):
        yield Statement(OPENING, end, opening)


def _after_cue(text: str, cue: regex.Match[str], reader: Reader) -> Statement | None:
    before = text[max(0, cue.start() - 120) : cue.start()]
    claim = first_sentence(text, cue.end())
    if claim.strip() in ("$$", r"\["):
        claim = first_sentence(text, cue.end() + len(claim) + 1)
    end = cue.end() + len(head(claim))
    opens_list = "\n" in cue[0] and regex.match(r"1[.)] ", text, pos=cue.end())
    if _DISOWNED.search(before) or opens_list or _BOX.search(claim) or text.startswith('"', cue.start() - 1):
        return None
    alone = reader.alone(head(claim))
    # "Answer:" also heads whole solutions.
    heads_more = cue["heading"] and not cue["final"] and not alone
    if heads_more and _WORKING.match(text, end, end + _REACH):
        return None
    rank = FINAL if cue["final"] else TENTATIVE if cue["part"] else SAID
    if cue["tentative"] or _CONDITION.search(before) or claim.startswith("not "):
        rank = TENTATIVE
    opens_solution = (
        heads_more and not before.strip("*#_ \n") and text[cue.end() + len(claim) :].strip(". \n")
    )
    sentence = not alone and (claim.startswith("that ") or (bool(cue["heading"]) and not opens_solution))
    return Statement(rank, end, claim, sentence=sentence)


def last_box(text: str) -> Statement | None:
    """With those listed just before it: "$\\boxed{1}$ and $\\boxed{2}$". An open or empty box is none."""
    if not (openings := list(_BOX.finditer(text))):
        return None
    starts, closings = [], {}
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            starts.append(brace.end())
        elif brace[0] == "}" and starts:
            closings[starts.pop()] = brace.start()
    listed: dict[str, None] = {}
    end = 0
    for opening in openings:
        closing = closings.get(opening.end())
        if content := (opening["bare"] or text[opening.end() : closing or 0]).strip():
            if opening.start() < end or not _LISTING.fullmatch(text, end, opening.start()):
                listed = {}
            listed[content] = None
            end = closing + 1 if closing and not opening["bare"] else opening.end()
    return Statement(FINAL, end, ", ".join(listed), enclosed=True) if listed else None
