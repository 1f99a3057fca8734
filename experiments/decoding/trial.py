"""One trial inside the stepper: what its branches have in common, what they cost, and the result."""

import copy
import functools
import gc
import inspect
import math
import statistics
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from experiments import limits
from experiments.decoding.asking import first_answers_share, question_tokens
from experiments.decoding.branch import Branch
from experiments.decoding.cache import Cache, Cached, Cursor, distinct_tokens
from experiments.decoding.clock import Clock
from experiments.decoding.guide import Guide
from experiments.decoding.logprobs import Row, TokenScore, details_of
from experiments.decoding.method import JUDGE, MAIN, Method
from experiments.decoding.method_log import MethodLog
from experiments.decoding.records import Generation, Hypothesis
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.tasks import Fatal, Tasks, Wait, place_of
from experiments.errors import TrialError, WorkbenchError, one_line, suggestion
from experiments.metrics.models import questions
from experiments.plugins import is_built_in
from experiments.sampling.candidates import Logits
from experiments.sampling.chain import Chain
from experiments.sampling.trace import StageTrace
from experiments.templates import worded
from storage.records import MethodRun, Shared

if TYPE_CHECKING:
    from experiments.decoding.batch_costs import Costs

Ending = Generation | WorkbenchError


class Asked(NamedTuple):
    """What a method may know of its prompt. The expected answer is no part of it."""

    text: str = ""
    columns: Mapping[str, Any] = {}
    check: str | None = None
    retold: Callable[[str], list[int]] | None = None
    """The prompt's tokens, with another text in place of its own."""


@dataclass(eq=False)
class Request:
    method: Method
    settings: DecodingSettings
    tokens: Sequence[int]
    seed: int
    capacity: int
    """The tokens that a branch may hold, the prompt included."""
    prompt: Asked = field(default_factory=Asked)
    roles: Mapping[str, str] = field(default_factory=dict)
    """Of the method's further models, by name."""
    criteria: Mapping[str, str] = field(default_factory=dict)
    """The judge's questions by name, before the prompt's columns are filled in."""
    ended: Callable[[Ending], "Request | None"] = lambda ending: None
    """Takes the result, and may return the next turn of its conversation."""
    precedent: Mapping[str, Any] = field(default_factory=dict)
    traced_at: int | None = None
    traces: dict[tuple[int, ...], list[StageTrace]] = field(default_factory=dict)
    """For the Inspector: what the chain did at that position, by the tokens up to the drawn one."""


class Trial:
    def __init__(self, request: Request, caches: Mapping[str, Cache], unscored: list[TokenScore]) -> None:
        self.request, self.method, self.settings = request, request.method, request.settings
        self.caches, self.model = caches, caches[MAIN].model
        self.guide = Guide(self.model, self.settings, request.tokens)
        self.new_chain = functools.partial(self.guide.chain, request.seed, request.capacity)
        self.room = min(self.settings.max_tokens, request.capacity - len(self.guide.tokens))
        self.is_traced = request.traced_at is not None
        self.log = MethodLog()
        self.clock: Clock | None = None
        self.costs: dict[Cache, Costs] = {}
        self.leader: weakref.ref[Branch] | None = None
        """The branch whose text is streamed."""
        self.longest = self.spent = self.rewinds = self.branches = 0
        self.evaluated = dict.fromkeys(caches.values(), self.settings.depth)
        """The tokens that each model would evaluate if this trial ran alone. The filler counts once."""
        self.origins: dict[Cache, Cursor] = {}
        """The evaluated prompt, from which all branches under another prompt set out together."""
        self.work = Shared(
            prompt_tokens=len(self.guide.tokens), prompt_tokens_evaluated=0, steps=0, steps_evaluated=0
        )
        self._unscored = unscored
        self._cursors: weakref.WeakSet[Cursor] = weakref.WeakSet()
        self._returned_at: str | None = None
        self._last_rated: Cursor | None = None
        self._questions: list[list[int]] = []
        self.tasks: Tasks

    def begin(self, cursor: Cursor) -> None:
        """From a cursor on tokens that its prompt begins with."""
        self.evaluated[cursor.cache] = max(cursor.agreed, self.settings.depth)
        self.tasks = Tasks(self, self._decode([Branch(self, cursor)]), self.settings.max_tokens)

    async def _decode(self, first: list[Branch]) -> list[Branch] | Branch:
        """The first branch comes in a list, so that only the method keeps it alive."""
        if self.settings.method is not None:
            # Else each fork that sets out later than the first would evaluate the prompt again.
            await first[0].prefetch()
            self.origins[self.caches[MAIN]] = first[0]._cursor.copy()
        decoding = self.method.decode(first.pop())
        if not inspect.iscoroutine(decoding):
            raise TrialError("decode should be written async def decode(self, branch)")
        frame = decoding.cr_frame
        returned = await decoding
        self._returned_at = frame and f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        for each in results or [returned]:
            if not isinstance(each, Branch):
                raise TrialError(f"it returned {each!r:.60}, where a Branch or a list of them was expected")
            if not (each._trial is self and each._is_own):
                raise TrialError("it returned a branch of another model, prompt or trial")
            if not each._scores:
                raise TrialError("it returned a branch that has no tokens")
            await each.generate(0)
        # A grammar refuses a token that was added against it.
        results[0]._drawing.caught_up()
        return returned if isinstance(returned, Branch) else results

    # What branches call

    def hold(self, cursor: Cursor) -> None:
        self._cursors.add(cursor)
        self.branches += 1
        if len(self._cursors) > limits.BRANCHES.most:
            gc.collect()
            if len(self._cursors) > limits.BRANCHES.most:
                raise TrialError(f"it holds more than {limits.BRANCHES.most:,} branches at once")

    def waits_on(self, own: Branch | None, cursor: Cursor) -> None:
        if cursor not in self._cursors:
            raise TrialError("it used a branch of a trial that has ended")
        if own is not None and self.leader is None:
            self.leader = weakref.ref(own)

    def score_later(self, score: TokenScore, row: Row) -> None:
        score.row = row
        self._unscored.append(score)

    def spend(self, cache: Cache, length: int) -> None:
        if cache is self.caches[MAIN]:
            self.spent += 1
        if length > self.longest:
            self.longest = length

    @functools.cached_property
    def columns(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self.request.prompt.columns))

    @functools.cached_property
    def rules(self) -> str:
        """Equal for trials whose chains draw alike."""
        return f"{self.request.tokens[-1]} {self.request.capacity} {self.settings.without_method()}"

    def cache_of(self, name: str) -> Cache:
        roles = self.request.roles
        if name not in roles:
            raise TrialError(f"{name!r} is not in any of its ModelName fields: {suggestion(name, roles)}")
        return self.caches[roles[name]]

    async def rate(self, prompt: str, text: str, criterion: str | None) -> float:
        if JUDGE not in self.caches or not self.method.uses_judge:
            raise TrialError("branch.rate needs a judge: give the experiment one, as in judge: MODEL")
        cache, ratings, rows = self.caches[JUDGE], list[float](), list[Logits]()
        for name, source in questions.chosen(criterion, self.request.criteria).items():
            (question,) = questions.about(
                name, prompt, worded(name, source, self.request.prompt.columns), text
            )
            tokens, cursor = question_tokens(cache.model, question), (self._last_rated or cache.start).copy()
            self._cursors.add(cursor)
            self._questions.append(tokens)
            await Wait(cursor, tokens, len(tokens) - 1, lambda _, row: rows.append(row.logits.copy()))
            # The next question shares its first tokens with this one.
            self._last_rated = cursor
            ratings.append(first_answers_share(cache.model, question, rows.pop()))
        return statistics.fmean(ratings)

    def retold(self, text: str) -> list[int]:
        assert self.request.prompt.retold is not None
        tokens, own = self.request.prompt.retold(text), self.request.tokens
        if len(tokens) > 1 and len(self.guide.prompt) < len(own) and tokens[-1] == own[-1]:
            tokens.pop()  # Healing makes this token the start of the output.
        # A model cannot predict from nothing. Transformers keeps the prompt's last token too.
        return self.guide.tokens[: self.settings.depth] + (tokens or self.guide.prompt[-1:])

    def traced(self, branch: Branch, chain: Chain, masked: Logits) -> int:
        if not branch._is_own or len(branch._scores) != self.request.traced_at:
            return chain.pick(masked)
        token, stages = chain.trace(masked)
        self.request.traces[*branch.tokens, token] = stages
        return token

    def costs_of(self, cache: Cache) -> "Costs":
        if cache not in self.costs:
            raise TrialError("only a method that declares needs_clock = True has batch costs")
        return self.costs[cache]

    def clock_ms(self) -> float:
        if not (self.method.needs_clock and self.clock):
            raise TrialError("only a method that declares needs_clock = True may read the clock")
        return self.clock.read_ms()

    def leading_text(self) -> str | None:
        """Of the first branch that waits, or of the result."""
        if self.tasks.done:
            returned = self.tasks.result
            return returned and (returned if isinstance(returned, Branch) else returned[0]).text
        branch = self.leader and self.leader()
        return branch._transcript.text.visible() if branch and branch._scores else None

    # The end

    def blame(self, error: BaseException) -> WorkbenchError:
        """The error as the trial stores it: for a user's method, with the file and the line."""
        if isinstance(error, WorkbenchError) and is_built_in(type(self.method)):
            return type(error)(str(error))
        code = getattr(type(self.method).decode, "__code__", None)
        place = code and (
            place_of(error, code.co_filename)
            or self._returned_at
            or f"{code.co_filename}, line {code.co_firstlineno}"
        )
        cause = str(error) if isinstance(error, Fatal) else one_line(error)
        return TrialError(f"the method {self.method.type} failed at {place}: {cause}")

    def result(self) -> tuple[Generation, Cursor]:
        """Also where the output ends in the cache, which the conversation's next turn starts from."""
        returned = self.tasks.result
        winner: Branch = returned if isinstance(returned, Branch) else returned[0]
        best, scores = self._hypothesis(winner), winner._settled()
        tree, speculation = self.log.shown("tree"), self.log.shown("speculation")
        evidence: dict[str, Any] = {"speculation": speculation} if speculation else {}
        if self.settings.method is not None:
            evidence["method"] = MethodRun(
                branches=self.branches, rewinds=self.rewinds, notes=self.log.notes, data=self.log.rest()
            )
        self.work["steps"] = self.evaluated[self.caches[MAIN]] - self.work["prompt_tokens"]
        if JUDGE in self.caches:
            # What a question finds in the cache depends on the order of the passes, and so on the mode.
            self.evaluated[self.caches[JUDGE]] = distinct_tokens(self._questions)
        operations = sum(2 * cache.model.n_parameters * tokens for cache, tokens in self.evaluated.items())
        cost = {"tokens_spent": self.spent, "gflops": operations / 1e9}
        generation = Generation(
            best.token_ids,
            best.text,
            best.finish_reason,
            winner.logprobs,
            self.clock.timing() if self.clock else None,
            [] if returned is winner else list(map(self._hypothesis, returned)),
            tree or [],
            best.thought,
            self.log.columns() | self.guide.measures(winner._transcript) | cost,
            evidence,
            details_of(self.model, scores),
        )
        return generation, winner._cursor.copy()

    def _hypothesis(self, branch: Branch) -> Hypothesis:
        text, logprob = branch._transcript.text.final(), sum(branch.logprobs)
        score = logprob if branch.score is None else float(branch.score)
        if not math.isfinite(score):
            raise TrialError(f"a branch's score should be a finite number, got {score}")
        # An output that its method ended early was stopped, and not cut off.
        return Hypothesis(
            branch.tokens, text, score, logprob, branch._reason or "stop", self.guide.thought(text)
        )

    def close(self) -> None:
        """A traceback or a global may keep branches alive, so their cells are let go of here."""
        self.tasks.close()
        for cursor in list(self._cursors):
            cursor.move(Cached(None, []))
        self._cursors.clear()
        self.origins.clear()
