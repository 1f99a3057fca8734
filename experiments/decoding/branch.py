"""What a method works with: one output as it grows, under the trial's rules."""

import copy
import operator
from collections.abc import Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from experiments.decoding.cache import Cached, Cursor, common_length
from experiments.decoding.drawing import Drawing, derived_seed
from experiments.decoding.logprobs import Row, TokenScore
from experiments.decoding.records import FinishReason
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.tasks import Wait
from experiments.errors import TrialError
from experiments.metrics.answers.equal_answers import extract_answer, group_answers
from experiments.metrics.columns import CUT_OFF
from experiments.sampling.candidates import Ids, Logits, NoCandidates, all_ids

if TYPE_CHECKING:
    from experiments.decoding.batch_costs import Costs
    from experiments.decoding.trial import Trial

__all__ = ["Branch", "Filtered", "NoCandidates"]


class Filtered(NamedTuple):
    """What the chain's filters leave. Token `ids[i]` has the log-probability `scores[i] + offset`.

    The scores are as the filters changed them, are not normalised again, and may be -inf.
    """

    ids: Ids
    scores: Logits
    offset: float = 0.0

    def draw(self, rng: np.random.Generator) -> tuple[int, float]:
        """One of the tokens, drawn by its probability among them, and the logarithm of that probability."""
        if (top := self.scores.max(initial=-np.inf)) == -np.inf:
            raise NoCandidates("there are no candidates: every token is ruled out")
        sums = np.exp(self.scores - top).cumsum(dtype=np.float64)
        place = int(sums.searchsorted(rng.random() * sums[-1], side="right"))
        return int(self.ids[place]), float(self.scores[place] - top - np.log(sums[-1]))


class Branch:
    """One output as it grows. It keeps the trial's rules, such as stops, budgets and forced tokens."""

    def __init__(self, trial: "Trial", cursor: Cursor) -> None:
        self.score: float | None = None
        """Set it on the branches that you return, to store each one's score beside it."""
        self._trial, self._guide, self._cursor = trial, trial.guide, cursor
        self._all = trial.guide.tokens[:]
        """The prompt's tokens, and then the output's."""
        self._start = len(self._all)
        self._prompt, self._is_own = trial.request.prompt.text, True
        self._transcript = trial.guide.start
        self._reason: FinishReason | None = None
        self._drawing = Drawing(trial.new_chain, trial.request.seed, trial.settings.method is not None)
        self._scores: list[TokenScore] = []
        self._known = 0
        """How many of the first tokens are known to have been scored."""
        self._rows: list[Row] = []
        """The logits for the next token, and then those after each of the guesses."""
        self._guesses: list[int] = []
        self._rng: np.random.Generator | None = None
        self._forks = self._besides = 0
        self._is_waiting = self._owes_await = False
        trial.hold(cursor)

    def __repr__(self) -> str:
        return f"<Branch of {len(self._scores)} tokens: {self.text[-60:]!r}>"

    # The output so far

    @property
    def tokens(self) -> list[int]:
        """The ids of the output's tokens."""
        return self._all[self._start :]

    @property
    def text(self) -> str:
        """The output, without a stop string that ended it."""
        return self._transcript.text.final() if self._reason else self._transcript.text.decoded

    @property
    def last_token(self) -> int:
        """The id of the newest token."""
        return self._all[-1]

    @property
    def reply(self) -> str:
        """The text without the model's thoughts."""
        thought = self._guide.thought(self.text)
        return (thought.answer or "") if thought else self.text

    @property
    def logprobs(self) -> list[float]:
        """Each token's log-probability under the untouched model."""
        return [score.logprob for score in self._settled()]

    @property
    def entropies(self) -> list[float]:
        """The entropy, in nats, of the model's distribution at each token."""
        return [score.summary.entropy for score in self._settled()]

    @property
    def certainties(self) -> list[float]:
        """The self-certainty at each token: KL(uniform || the model's distribution)."""
        return [score.summary.certainty for score in self._settled()]

    @property
    def done(self) -> bool:
        """Whether an end token, a stop string, `max_tokens` or the context has ended the output."""
        return self._reason is not None

    @property
    def room(self) -> int:
        """The most tokens that may still be added."""
        return min(self._trial.room - len(self._scores), self._cursor.cache.longest - len(self._all))

    @property
    def answer(self) -> str | None:
        """What the prompt's check would extract from the text. None if it finds no answer."""
        asked = self._trial.request.prompt
        return extract_answer(asked.check, self.reply, asked.text, self._reason in CUT_OFF)

    # The trial

    @property
    def prompt(self) -> str:
        """The prompt's text. In a conversation, that is its last message."""
        return self._prompt

    @property
    def prompt_tokens(self) -> list[int]:
        """The ids that the model gets before the output, chat template included."""
        return self._all[self.settings.depth : self._start]

    @property
    def columns(self) -> Mapping[str, Any]:
        """The prompt's columns, without those that give its answer away."""
        return self._trial.columns

    @property
    def settings(self) -> DecodingSettings:
        """The trial's settings, such as `max_tokens`."""
        return self._trial.settings

    @property
    def end_tokens(self) -> frozenset[int]:
        """The ids of the tokens that end an output."""
        return self._trial.model.end_tokens

    @property
    def rng(self) -> np.random.Generator:
        """A NumPy generator that depends only on the trial's seed and on which fork this is."""
        if self._rng is None:
            if not (self._trial.method.is_random or any(stage.is_random for stage in self.settings.samplers)):
                raise TrialError("a method that uses branch.rng must not declare is_random = False")
            self._rng = np.random.default_rng(self._drawing.seed)
        return self._rng

    def tokenize(self, text: str) -> list[int]:
        """The token ids of a text. It stays text: it makes no control token."""
        return self._trial.model.tokenize_text(text)

    def piece(self, token: int) -> bytes:
        """The bytes of a token."""
        return self._trial.model.piece(self._checked(token), special=True)

    def vote(self, branches: Sequence["Branch"]) -> list[list["Branch"]]:
        """Those of the branches that have an answer, grouped by what the prompt's check calls equal."""
        firsts = group_answers(self._trial.request.prompt.check, [branch.answer for branch in branches])
        groups: dict[str, list[Branch]] = {}
        for branch, first in zip(branches, firsts, strict=True):
            if first is not None:
                groups.setdefault(first, []).append(branch)
        return list(groups.values())

    # Asking the model

    async def logits(self) -> Logits:
        """The model's logits for the next token, as a float32 array of your own."""
        await self.prefetch()
        return self._rows[0].logits.copy()

    async def next_logprobs(self) -> Logits:
        """The same, normalised to log-probabilities."""
        await self.prefetch()
        return self._rows[0].logits - np.float32(self._rows[0].summary.normaliser)

    async def prefetch(self, guesses: Sequence[int] = ()) -> None:
        """Evaluate the output so far and, in the same pass, these guesses at the next tokens.

        The guesses are not added. While the tokens that you add are the guesses, their logits cost nothing.
        """
        first, guesses = self._start + self._first_unknown() - 1, list(map(self._checked, guesses))
        if first == len(self._all) - 1 and self._rows:
            if not guesses:
                return
            first += 1
        self._guesses = guesses
        del self._rows[max(first - len(self._all) + 1, 0) :]
        await self._wait(self._all + guesses if guesses else self._all, first, self._take)

    async def peek(self, tokens: Sequence[int]) -> Logits:
        """The logits that would follow if these tokens were added. They are not added."""
        found: list[Logits] = []
        whole = [*self._all, *map(self._checked, tokens)]
        await self._wait(whole, len(whole) - 1, lambda _, row: found.append(row.logits.copy()))
        return found[0]

    async def rate(self, criterion: str | None = None) -> float:
        """The judge's rating of the text, without thoughts, from 0 to 1.

        `criterion` is one of the judge's criteria or a bundled one, by name, or a yes-or-no question. Without
        one, it is the mean over the judge's criteria, or else `coherent`.
        """
        return await self._trial.rate(self._prompt, self.reply, criterion)

    async def _wait(self, tokens: list[int], first: int, take: Any) -> None:
        self._refuse_if_waiting()
        if len(tokens) > (longest := self._cursor.cache.longest):
            raise TrialError(f"a branch has {len(tokens):,} tokens, and its model only {longest:,} positions")
        self._trial.waits_on(self if self._is_own else None, self._cursor)
        self._is_waiting = True
        await Wait(self._cursor, tokens, first, take)
        self._is_waiting, self._cursor.agreed = False, len(self._all)

    def _take(self, index: int, row: Row) -> None:
        if (position := index + 1 - self._start) >= len(self._scores):
            self._rows.append(row)
        elif not self._scores[position].is_known:
            self._trial.score_later(self._scores[position], row)

    def _first_unknown(self) -> int:
        while self._known < len(self._scores) and self._scores[self._known].is_known:
            self._known += 1
        return self._known

    def _settled(self) -> list[TokenScore]:
        if self._first_unknown() < len(self._scores):
            raise TrialError(
                "some of the branch's tokens have not been evaluated: await branch.logits() first"
            )
        return [score.settled() for score in self._scores]

    # Choosing tokens

    def draw(self, logits: ArrayLike) -> int:
        """The token that the trial's sampler chain picks from these logits. It is not added."""
        return self._draw(self._guide.masked(self._as_logits(logits), len(self._scores)))

    def _draw(self, masked: Logits) -> int:
        chain = self._drawing.next()
        token = self._trial.traced(self, chain, masked) if self._trial.is_traced else chain.pick(masked)
        # The chain draws even for a forced token, so that later draws are those of the unforced run.
        return token if (forced := self._guide.forced(self._transcript)) is None else forced

    def filter(self, logprobs: ArrayLike | None = None) -> Filtered:
        """What the chain's filters leave of these, without its selector. By default, of the model's own.

        For the model's own, await `prefetch()` or `logits()` first. Raises NoCandidates if nothing is left.
        """
        if logprobs is not None:
            scores, normaliser = self._as_logits(logprobs), 0.0
        elif self._rows:
            scores, normaliser = self._rows[0].logits, self._rows[0].summary.normaliser
        else:
            raise TrialError("the next token's logits have not been evaluated: await branch.prefetch() first")
        masked = self._guide.masked(scores, len(self._scores))
        if (forced := self._guide.forced(self._transcript)) is not None:
            return Filtered(np.array([forced], np.int32), scores[[forced]], -normaliser)
        if self._drawing.is_plain:
            return Filtered(all_ids(len(masked)), masked.copy() if masked is scores else masked, -normaliser)
        kept = self._drawing.next().filter(masked - np.float32(normaliser))
        return Filtered(kept.ids, kept.logits)

    def would_end(self, token: int) -> bool:
        """Whether this token would end the output, as an end token or by completing a stop string."""
        if self._is_end(token):
            return True
        return bool(self._transcript.text.stops) and self._guide.extend(self._transcript, token).text.stopped

    def _is_end(self, token: int) -> bool:
        if token not in self._trial.model.end_tokens:
            return False
        return not self._guide.mask(len(self._scores))[1] or token == self._guide.forced(self._transcript)

    # Changing the output

    def append(self, token: int) -> None:
        """Add any token. Where the trial forces one, as a thinking budget does, that one is added."""
        self._refuse_if_waiting()
        if self._reason is not None:
            raise TrialError("the branch is done, and nothing can be added to it")
        token, guide = self._checked(token), self._guide
        if (forced := guide.forced(self._transcript)) is not None:
            token = forced
        elif not self._scores and not self.piece(token).startswith(healed := guide.mask(0)[0]):
            raise TrialError(f"with heal, the first token must begin with {healed!r}, as those of draw() do")
        score = TokenScore(token)
        if self._rows:
            self._trial.score_later(score, self._rows[0])
            right = self._guesses[:1] == [token]
            self._rows, self._guesses = (self._rows[1:], self._guesses[1:]) if right else ([], [])
        self._add(score)
        self._trial.spend(self._cursor.cache, len(self._scores) if self._is_own else 0)

    def _add(self, score: TokenScore) -> None:
        token, is_end = score.token, self._is_end(score.token)
        self._all.append(token)
        self._scores.append(score)
        if is_end:
            self._reason = "eos"
            return
        self._transcript = self._guide.extend(self._transcript, token)
        self._drawing.append(token, self._guide.in_thought(self._transcript))
        if self._transcript.text.stopped:
            self._reason = "stop"
        elif len(self._scores) >= self._trial.room:
            self._reason = "length" if len(self._scores) >= self.settings.max_tokens else "context"

    def generate(
        self, max_tokens: int | None = None, until: str | Sequence[str] = ()
    ) -> Coroutine[Any, Any, "Branch"]:
        """Plain decoding: to the end, for so many tokens, or until the new text has one of these strings."""
        if self._owes_await:
            raise TrialError("an earlier generate() of this branch was never awaited")
        self._owes_await = True
        return self._generate(max_tokens, (until,) if isinstance(until, str) else tuple(until))

    async def _generate(self, max_tokens: int | None, until: tuple[str, ...]) -> "Branch":
        self._owes_await = False
        end, began = (
            len(self._scores) + (self._trial.room if max_tokens is None else max_tokens),
            len(self.text),
        )
        while self._reason is None and len(self._scores) < end:
            await self.prefetch()
            self.append(self._draw_from(self._rows[0]))
            if until and any(self.text.find(each, began) >= 0 for each in until):
                break
        if self._first_unknown() < len(self._scores):
            await self.prefetch()
        return self

    def _draw_from(self, row: Row) -> int:
        """Trials that differ only in their method's parameters make each equal draw once."""
        own = self._drawing.shared_key() if self._is_own and not self._trial.is_traced else None
        if own and (key := (self._trial.rules, len(self._scores), own)) in row.memo:
            self._drawing.skip()
            return int(row.memo[key])
        if (mask := self._guide.mask(len(self._scores))) not in row.memo:
            row.memo[mask] = self._guide.masked(row.logits, len(self._scores))
        token = self._draw(row.memo[mask])
        if own:
            row.memo[key] = token
        return token

    def rewind(self, n: int) -> None:
        """Take back the last n tokens, from the chain's history, the text and `done` too."""
        self._refuse_if_waiting()
        if not 0 <= (n := operator.index(n)) <= len(self._scores):
            raise TrialError(f"{n} tokens cannot be taken back from a branch of {len(self._scores)}")
        if n:
            tokens = self._all[self._start : -n]
            del self._all[-n:], self._scores[-n:]
            self._transcript, self._reason = self._guide.start, None
            for token in tokens:
                self._transcript = self._guide.extend(self._transcript, token)
            self._drawing.rewind(len(tokens))
            self._known, self._rows, self._guesses = min(self._known, len(tokens)), [], []
            self._cursor.agreed = min(self._cursor.agreed, len(self._all))
            self._trial.rewinds += 1

    # More branches

    def fork(self) -> "Branch":
        """An independent copy. The k-th fork's random numbers depend only on its parent's and on k."""
        self._forks += 1
        return self._twin(derived_seed(self._drawing.seed, "fork", self._forks), self._cursor.copy())

    def copy(self) -> "Branch":
        """A fork that goes on with the same random numbers as this branch: in its chain, `rng` and forks."""
        return self._twin(None, self._cursor.copy())

    def __deepcopy__(self, _: object = None) -> "Branch":
        """Python's own copies would share the cache and the chain without knowing it."""
        return self.copy()

    __copy__ = __deepcopy__

    def _twin(self, seed: int | None, cursor: Cursor) -> "Branch":
        self._refuse_if_waiting()
        twin = object.__new__(Branch)
        twin.__dict__.update(self.__dict__)
        twin._cursor, twin._drawing = cursor, self._drawing.fork(seed)
        twin._all, twin._scores, twin._rows = self._all[:], self._scores[:], self._rows[:]
        twin.score, twin._owes_await = None, False
        if seed is not None:
            twin._rng, twin._forks, twin._besides = None, 0, 0
        elif self._rng is not None:
            twin._rng = copy.deepcopy(self._rng)
        self._trial.hold(cursor)
        return twin

    def beside(self, model: str | None = None, prompt: str | None = None) -> "Branch":
        """A new branch with the same output so far, under another model or prompt.

        `model` is the value of one of the method's `ModelName` fields. `prompt` replaces the prompt's text.
        """
        if model is None and prompt is None:
            return self.fork()
        cache = self._cursor.cache if model is None else self._trial.cache_of(model)
        before = self._all[: self._start] if prompt is None else self._trial.retold(prompt)
        whole = before + self.tokens
        is_same = cache is self._cursor.cache and before == self._all[: self._start]
        cursor = (self._cursor if is_same else self._trial.origins.get(cache, cache.start)).copy()
        cursor.agreed = min(cursor.agreed, common_length([whole, cursor.cached.tokens]))
        self._besides += 1
        twin = self._twin(derived_seed(self._drawing.seed, "beside", self._besides), cursor)
        twin._all, twin._start, twin._is_own = whole, len(before), False
        twin._prompt = self._prompt if prompt is None else prompt
        twin._scores = [TokenScore(score.token) for score in self._scores]
        twin._known, twin._rows, twin._guesses = 0, [], []
        return twin

    def release(self) -> None:
        """Optional: free this branch's place in the cache now. If it is used again, it is evaluated again."""
        self._refuse_if_waiting()
        self._cursor.move(Cached(None, self._all[: self._cursor.agreed]))

    # What the trial stores

    def record(self, name: str, value: float | None) -> None:
        """Store a number as a column of the trial. The last value of a name is kept."""
        self._trial.log.record(name, value)

    def note(self, text: str) -> None:
        """Store a sentence on what the method did, which the Inspector shows."""
        self._trial.log.note(text)

    def keep(self, name: str, data: Any) -> None:
        """Store any JSON data with the trial's evidence."""
        self._trial.log.keep(name, data)

    # For methods that are about time

    @property
    def batch_costs(self) -> "Costs":
        """With `needs_clock`: what this branch's model takes for a pass over 1, 2, 3... tokens."""
        return self._trial.costs_of(self._cursor.cache)

    @property
    def clock_ms(self) -> float:
        """With `needs_clock`: the time on the trial's clock."""
        return self._trial.clock_ms()

    @property
    def precedent(self) -> Mapping[str, Any]:
        """With `needs_clock`, in a replay: what the original kept, so that this one can decide alike."""
        evidence = self._trial.request.precedent
        return {**evidence.get("method", {}).get("data", {}), "speculation": evidence.get("speculation")}

    def _checked(self, token: int) -> int:
        try:
            token = operator.index(token)
        except TypeError:
            raise TrialError(f"a token is a whole number, got {token!r:.60}") from None
        if not 0 <= token < self._trial.model.n_vocab:
            raise TrialError(f"there is no token {token}: the model has {self._trial.model.n_vocab:,}")
        return token

    def _as_logits(self, logits: ArrayLike) -> Logits:
        if isinstance(logits, Coroutine):
            logits.close()
            raise TrialError("it gave a coroutine in place of logits: await it first")
        array, size = np.asarray(logits, np.float32), self._trial.model.n_vocab
        if array.shape != (size,):
            raise TrialError(
                f"logits have one number for each of {size:,} tokens, got the shape {array.shape}"
            )
        if not array.max() < np.inf:
            raise TrialError("the logits hold NaN or +inf")
        return array

    def _refuse_if_waiting(self) -> None:
        if self._is_waiting:
            raise TrialError("two coroutines are using one branch at once: give each a fork")
