"""The speculative token loop. It changes the time and never the choice.

Every token is drawn by the trial's own chain from the main model's logits. A drafted token only lets the
logits that follow it be ready, in case it is the one that is drawn.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING

from experiments.decoding.clock import Clock
from experiments.decoding.guide import Guide
from experiments.decoding.loop import begin
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.sequence import SequenceState
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.speculation.costs import batch_costs
from experiments.decoding.speculation.draft_model import DraftModel, refuse_other_vocabulary
from experiments.decoding.speculation.drafter import Drafter, best_draft
from experiments.decoding.speculation.lookup import Lookup
from experiments.decoding.strategy import MAIN, Contexts, Strategy
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.schema import Scope
from storage.records import Evidence, Speculation

if TYPE_CHECKING:
    from experiments.engine.model import Model

DRAFT = "draft"
_MOST_ADAPTIVE = 31
_FIRST_DRAFT = 2
"""A draft model's first step drafts this many whatever they promise, so that its acceptance is measured."""


class Speculative(Strategy):
    name = "speculative"
    selected_by = "speculate"
    needs_clock = True

    def __init__(self, settings: DecodingSettings) -> None:
        super().__init__(settings)
        if settings.speculate == "draft" and settings.draft_model is None:
            raise ValueError("speculate: draft needs draft_model, a smaller model with the same vocabulary")

    def other_models(self) -> dict[str, ModelSettings]:
        settings = self.settings
        if settings.speculate != "draft":
            return {}
        own = {
            "model": settings.draft_model,
            "quant": settings.draft_quant,
            "revision": settings.draft_revision,
        }
        return {DRAFT: ModelSettings(**settings.in_scope(Scope.MODEL) | own)}

    def check(self, models: Mapping[str, "Model"]) -> None:
        for role, model in models.items():
            if not model.can_take_back:
                raise InputError(
                    f"speculate must take rejected tokens back, and the {'main' if role == MAIN else role} "
                    f"model ({model.architecture}) keeps a recurrent state, which cannot: use speculate: none"
                )
        if DRAFT in models:
            refuse_other_vocabulary(models[MAIN], models[DRAFT])

    def precedent_in(self, evidence: Evidence) -> Evidence | None:
        adapted = self.settings.draft_tokens is None and "speculation" in evidence
        return {"speculation": evidence["speculation"]} if adapted else None

    def _drafter(self, contexts: Contexts, guide: Guide, step_ms: float, watcher: Watcher) -> Drafter:
        model = contexts[MAIN].model
        if DRAFT not in contexts:
            return Lookup(guide.prompt, model.end_tokens)
        cost = batch_costs(contexts[DRAFT], self.settings, watcher).step_ms / step_ms
        return DraftModel(contexts[DRAFT], model, guide.tokens, self.settings.depth, cost)

    def _draft(self, drafter: Drafter, step: int, room: int, costs: list[float]) -> tuple[int, list[int]]:
        """How many guesses were asked for, and those to check."""
        if (fixed := self.settings.draft_tokens) is not None:
            return fixed, [guess.token for guess in islice(drafter.guesses(), min(fixed, room))]
        earlier = (self.precedent or {}).get("speculation")
        if earlier and step < len(earlier["asked"]):
            asked = min(earlier["asked"][step], room)
            draft = [guess.token for guess in islice(drafter.guesses(), asked)]
            return asked, draft[: len(earlier["drafted"][step])]
        at_least = _FIRST_DRAFT if drafter.cost and not step else 0
        return best_draft(drafter, min(_MOST_ADAPTIVE, room), costs, at_least)

    def generate(
        self, contexts: Contexts, prompt: Sequence[int], seed: int, watcher: Watcher, capacity: int
    ) -> Generation:
        context, settings, clock = contexts[MAIN], self.settings, Clock()
        costs = batch_costs(context, settings, watcher)
        log = Speculation(asked=[], drafted=[], accepted=[], draft_ms=[], verify_ms=[], batch_costs=[])
        with closing(SequenceState(context.model, settings, prompt, seed, capacity)) as sequence:
            drafter = self._drafter(contexts, sequence.guide, costs.step_ms, watcher)
            prefill = begin(context, sequence.guide.tokens, settings.depth)
            clock.start()
            drafter.prefill()
            first = prefill()
            clock.decoded()
            fresh = [sequence.choose(first)]
            clock.stop()
            watcher.prefilled()
            sequence.score(first)
            while sequence.finish_reason is None:
                if watcher.step():
                    watcher.show(sequence.transcript.text.visible())
                clock.start()
                began = perf_counter()
                drafter.extend(fresh)
                asked, draft = self._draft(drafter, len(log["asked"]), sequence.room - 1, costs.relative)
                drafted, start = perf_counter(), sequence.position
                logits = context.decode([fresh[-1], *draft], range(start, start + len(draft) + 1), 0)
                verified = perf_counter()
                clock.decoded()
                fresh = []
                for row, guess in zip(logits, (*draft, None), strict=True):
                    fresh.append(sequence.choose(row))
                    if fresh[-1] != guess or sequence.finish_reason:
                        break
                if len(fresh) <= len(draft):
                    context.take_back(0, sequence.position)
                clock.stop(len(fresh))

                for row in logits[: len(fresh)]:
                    sequence.score(row)
                log["asked"].append(asked)
                log["drafted"].append(draft)
                log["accepted"].append(len(fresh) - 1)
                log["draft_ms"].append(round((drafted - began) * 1e3, 4))
                log["verify_ms"].append(round((verified - drafted) * 1e3, 4))
            result = sequence.result(clock.timing())
        log["batch_costs"] = costs.relative[: max(map(len, log["drafted"]), default=0) + 1]
        return replace(
            result,
            measures=result.measures | _measures(log, result.token_ids[-1]),
            evidence={"speculation": log},
        )


def _measures(log: Speculation, last_token: int) -> dict[str, float | None]:
    steps, drafted, accepted = len(log["drafted"]), sum(map(len, log["drafted"])), sum(log["accepted"])
    rest = log["drafted"][-1][log["accepted"][-1] :] if steps else []
    # An output may stop at a drafted token. That one was right, and those after it were never judged.
    stopped = rest[:1] == [last_token]
    drafted -= len(rest[1:]) * stopped
    return {
        "accept_rate": (accepted + stopped) / drafted if drafted else None,
        "tokens_per_step": 1 + accepted / steps if steps else None,
        "draft_ms": sum(log["draft_ms"]),
        "verify_ms": sum(log["verify_ms"]),
    }
