"""The judge answers questions about stored outputs, after a test on spoiled copies of them."""

import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from experiments.children.control import Control
from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.execution.work import messages_of
from experiments.history import store
from experiments.history.rescoring import finished_trials
from experiments.jobs.progress import tracked
from experiments.metrics.models import questions, spoiling
from experiments.metrics.models.questions import ORDER_DECIDED, WIN_RATE, Question
from experiments.spec.judge import JudgeSettings
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings
from experiments.worker.messages import Rate
from storage import trials
from storage.database import Database
from storage.records import ExperimentRecord, Rating, TrialKey

STORED_TOGETHER = 64
"""Outputs of one prompt. Their questions are sorted, so that each shares the most with the one before it."""
SENT_TOGETHER = 32


class _Output(NamedTuple):
    trial: int
    key: TrialKey
    prompt: Prompt
    text: str
    is_degenerate: bool
    rated: Mapping[str, Rating]
    """How its stored ratings came about, by column."""


class _Task(NamedTuple):
    """One rating to give."""

    output: _Output
    column: str
    asked: Sequence[Question]
    against: str | None = None


def shown(prompt: Prompt, turn: int) -> str:
    """Without few-shot examples or the model's earlier replies: the same in every configuration."""
    return "\n\n".join(filter(None, (message["content"] for message in messages_of(prompt, [""] * turn))))


def ask(
    executor: Executor, judge: JudgeSettings, sha256: str, asked: Sequence[Question], control: Control
) -> Iterator[float | str]:
    """Each question's rating, or why the judge refuses it."""
    settings = Settings.parse(judge.as_model())
    while asked:
        answers = executor.ask(settings, Rate(settings.stored(), asked[:SENT_TOGETHER], sha256), control)
        yield from answers
        asked = asked[len(answers) :]


class Questioning:
    """One scoring of an experiment. The caller has reserved the executor."""

    def __init__(
        self,
        db: Database,
        record: ExperimentRecord,
        judge: JudgeSettings,
        sha256: str,
        executor: Executor,
        control: Control,
    ) -> None:
        self._db, self._id, self._judge, self._sha256 = db, record.id, judge, sha256
        self._executor, self._control = executor, control
        self._configs = store.config_records(db, record.id)
        self._outputs = list(self._finished(record))
        self._by_key = {output.key._replace(repeat=0): output for output in self._outputs}
        self._answers: dict[int, float | None] = {}
        """By the question's hash. None where the judge refused it."""
        self._refusals: list[str] = []

    def _finished(self, record: ExperimentRecord) -> Iterator[_Output]:
        for trial, prompt, _ in finished_trials(self._db, record):
            outcome, metrics = trial.outcome, trial.outcome.metrics or {}
            rated = (outcome.evidence or {}).get("judge", {}).get("ratings", {})
            for column in self._judge.questions:
                if metrics.get(column) is not None and column not in rated:
                    raise InputError(f"a metric has stored scores as {column}: choose another name")
            yield _Output(
                trial.id, trial.key, prompt, outcome.reply or "", metrics.get("degenerate") == 1, rated
            )

    def rate(self, only_missing: bool) -> list[str]:
        """`only_missing` keeps the ratings of another judge or question too. Returns the refusals."""
        wanted = [
            (output, column)
            for output in sorted(
                self._outputs, key=lambda each: (each.key.prompt_index, each.key.turn, each.text)
            )
            for column in self._judge.questions
            if column not in output.rated or not (only_missing or self._is_current(output, column))
        ]
        tests = self._tests(wanted)
        ticks = self._ticks(
            f"Asking {self._judge.model}", sum(len(set(_asked(tasks))) for tasks in self._batches(wanted))
        )
        for tasks in self._batches(wanted):
            self._ask(_asked(tasks), ticks)
            self._store(tasks, tests)
        return self._refusals

    def _is_current(self, output: _Output, column: str) -> bool:
        """A rating is deterministic, so the same judge and question would give it again."""
        stored = output.rated.get(column)
        return stored is not None and (stored["sha256"], stored["question"]) == (
            self._sha256,
            self._judge.questions[column],
        )

    def _batches(self, wanted: Sequence[tuple[_Output, str]]) -> Iterator[list[_Task]]:
        for _, own in itertools.groupby(wanted, lambda pair: pair[0].key.prompt_index):
            while part := list(itertools.islice(own, STORED_TOGETHER * len(self._judge.questions))):
                yield [task for output, column in part if (task := self._task(output, column))]

    def _task(self, output: _Output, column: str) -> _Task | None:
        if column != WIN_RATE.name:
            return _Task(output, column, self._questions(output, column, output.text))
        # A search's candidates have no baseline, and are all held against the first.
        baseline = self._configs[output.key.config].baseline
        position = next((at for at, config in enumerate(self._configs) if config.name == baseline), 0)
        if (rival := self._by_key.get(output.key._replace(config=position, repeat=0))) is None:
            return None
        return _Task(
            output, column, self._questions(output, column, rival.text), self._configs[position].name
        )

    def _questions(self, output: _Output, column: str, text: str) -> Sequence[Question]:
        """A criterion about `text`, or the comparison of the output with it. Equal texts tie unasked."""
        prompt, question = shown(output.prompt, output.key.turn), self._judge.asked_of(output.prompt)[column]
        if column != WIN_RATE.name:
            return questions.about(column, prompt, question, text)
        return () if text == output.text else questions.about(column, prompt, question, output.text, text)

    def _ticks(self, stage: str, total: int) -> Iterator[int]:
        return tracked(self._db, self._id, stage, range(total), total, self._control)

    def _ask(self, asked: Iterable[Question], ticks: Iterator[int]) -> None:
        distinct = sorted(set(asked))
        new = [question for question in distinct if hash(question) not in self._answers]
        answers = ask(self._executor, self._judge, self._sha256, new, self._control)
        for question in distinct:
            next(ticks)
            if (key := hash(question)) not in self._answers:
                answer = next(answers)
                self._answers[key] = None if isinstance(answer, str) else answer
                if isinstance(answer, str):
                    self._refusals.append(answer)

    def _answered(self, asked: Sequence[Question]) -> list[float] | None:
        answers = [answer for question in asked if (answer := self._answers[hash(question)]) is not None]
        return answers if len(answers) == len(asked) else None

    def _store(self, tasks: Sequence[_Task], tests: Mapping[str, dict[str, list[int]]]) -> None:
        changes: dict[int, dict[str, Any]] = {}
        for output, column, asked, against in tasks:
            if (answers := self._answered(asked)) is None:
                continue
            if output.trial not in changes:
                outcome = store.find_trial(self._db, output.trial).outcome
                changes[output.trial] = {"metrics": outcome.metrics or {}, "evidence": outcome.evidence or {}}
            metrics, evidence = changes[output.trial].values()
            question = self._judge.questions[column]
            rating = Rating(
                model=self._judge.model, sha256=self._sha256, question=question, test=tests[column]
            )
            if against is None:
                (metrics[column],) = answers
            else:
                rating["against"] = against
                metrics[column] = questions.win_rate(*answers) if answers else 0.5
                metrics[ORDER_DECIDED] = float((answers[0] > 0.5) == (answers[1] > 0.5)) if answers else None
            evidence.setdefault("judge", {}).setdefault("ratings", {})[column] = rating
        trials.revise(self._db, changes)

    def _tests(self, wanted: Sequence[tuple[_Output, str]]) -> dict[str, dict[str, list[int]]]:
        """By column and kind of copy: how many were rated lower than their originals, and of how many."""
        copies = [
            (kind, output, copy)
            for output, other in _to_spoil(self._outputs)
            for kind, copy in spoiling.spoiled(output.text, other).items()
        ]
        tests, cases = {}, []
        for column in dict.fromkeys(column for _, column in wanted):
            stored = (each.rated[column]["test"] for each in self._outputs if self._is_current(each, column))
            # The test of an earlier scoring stands, unless there are now outputs for a larger one.
            tests[column] = max(stored, key=spoiling.size, default={})
            if spoiling.size(tests[column]) < len(copies):
                tests[column] = {}
                for kind, output, copy in copies:
                    both = (self._questions(output, column, text) for text in (output.text, copy))
                    cases.append((column, kind, list(itertools.chain(*both))))
        asked = {question for *_, own in cases for question in own}
        # The originals' own ratings begin with the same tokens, so they cost least now.
        originals = {output.trial for _, output, _ in copies} if cases else set()
        for tasks in self._batches([pair for pair in wanted if pair[0].trial in originals]):
            asked.update(_asked(tasks))
        self._ask(asked, self._ticks("Testing the judge on spoiled outputs", len(asked)))
        for column, kind, own in cases:
            if (answers := self._answered(own)) is not None:
                tally = tests[column].setdefault(kind, [0, 0])
                # The original's rating less the copy's. In a comparison, each has its turn as response A.
                tally[0] += answers[0] - answers[1] >= spoiling.LEAST_DROP
                tally[1] += 1
        for column, test in tests.items():
            if not any(map(spoiling.is_noticed, test.values())):
                self._control.listener.warning(
                    f"{column} will get no verdict: the judge did not pass its test on spoiled outputs"
                )
        return tests


def _asked(tasks: Iterable[_Task]) -> list[Question]:
    return [question for task in tasks for question in task.asked]


def _to_spoil(outputs: Iterable[_Output]) -> list[tuple[_Output, str | None]]:
    """Different outputs from as many prompts as can be, each with an output for another prompt.

    One that is a loop or noise already cannot be spoiled, and is taken only if there are too few others.
    """
    distinct = list(
        {(each.key.prompt_index, each.text): each for each in outputs if each.text.strip()}.values()
    )
    random.Random(0).shuffle(distinct)
    taken: Counter[tuple[bool, int]] = Counter()
    ranks = []
    for each in distinct:
        taken[kind := (each.is_degenerate, each.key.prompt_index)] += 1
        ranks.append((each.is_degenerate, taken[kind]))
    sound = sum(not each.is_degenerate for each in distinct)
    count = min(max(sound, spoiling.FEWEST_COPIES), spoiling.COPIES)
    chosen = [distinct[at] for at in sorted(range(len(distinct)), key=ranks.__getitem__)[:count]]
    return [
        (
            each,
            next((o.text for o in chosen[at:] + chosen if o.key.prompt_index != each.key.prompt_index), None),
        )
        for at, each in enumerate(chosen)
    ]
