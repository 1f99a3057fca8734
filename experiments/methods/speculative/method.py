"""Speculative decoding, as a method. It changes the time and never the choice.

Every token is drawn by the trial's own chain from the main model's logits. A drafted token only lets the
logits that follow it be ready, in case it is the one that is drawn.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from experiments.decoding.branch import Branch
from experiments.decoding.method import MAIN, Method
from experiments.decoding.settings import DecodingSettings
from experiments.engine.settings import ModelSettings, Quant
from experiments.errors import InputError
from experiments.methods.speculative.draft_model import DraftModel
from experiments.methods.speculative.drafter import Drafter, best_draft, first_guesses
from experiments.methods.speculative.lookup import Lookup
from storage.records import Speculation

_MOST_ADAPTIVE = 31
_ADAPTIVE_ROLLBACK = 15
"""The limit on a hybrid model, where each token needs a copy of the whole state."""
_FIRST_DRAFT = 2
"""A draft model's first step drafts this many whatever they promise, so that its acceptance is measured."""


class Speculative(Method):
    """Guess several tokens, and check them all in one forward pass."""

    type = "speculative"
    selected_by: ClassVar[str] = "speculate"
    is_random = False
    needs_clock = True

    speculate: Literal["lookup", "draft"] = "lookup"
    draft_model: str | None = None
    draft_revision: str | None = None
    draft_quant: Quant = "q8_0"
    draft_tokens: int | None = None

    def check(self, settings: DecodingSettings) -> None:
        if self.speculate == "draft" and self.draft_model is None:
            raise ValueError("speculate: draft needs draft_model, a smaller model with the same vocabulary")

    def other_models(self, main: ModelSettings) -> dict[str, ModelSettings]:
        if self.speculate != "draft":
            return {}
        own = {"model": self.draft_model, "quant": self.draft_quant, "revision": self.draft_revision}
        return {"draft": ModelSettings.parse(own | {"gpu_layers": main.gpu_layers, "mmap": main.mmap})}

    @property
    def rollback(self) -> int:
        return self.draft_tokens or _ADAPTIVE_ROLLBACK

    def check_models(self, models: Mapping[str, Any]) -> None:
        model = models[MAIN]
        if not (model.can_take_back or model.can_roll_back):
            raise InputError(
                f"speculate must take rejected tokens back, and this model ({model.architecture}) keeps a "
                "recurrent state that llama.cpp cannot roll back: use speculate: none"
            )

    async def decode(self, branch: Branch) -> Branch:
        costs = branch.batch_costs
        log = Speculation(asked=[], drafted=[], accepted=[], draft_ms=[], verify_ms=[], batch_costs=[])
        drafter: Drafter = Lookup(branch.prompt_tokens, branch.end_tokens)
        if self.speculate == "draft":
            drafter = DraftModel(branch.beside(model=self.draft_model), costs.step_ms)
        await drafter.prefill()
        fresh = (await branch.generate(1)).tokens
        while not branch.done:
            began = branch.clock_ms
            drafter.extend(fresh)
            asked, draft = await self._draft(drafter, branch, len(log["asked"]))
            drafted = branch.clock_ms
            await branch.prefetch(draft)
            verified, fresh = branch.clock_ms, []
            for guess in (*draft, None):
                fresh.append((await branch.generate(1)).last_token)
                if fresh[-1] != guess or branch.done:
                    break
            log["asked"].append(asked)
            log["drafted"].append(draft)
            log["accepted"].append(len(fresh) - 1)
            log["draft_ms"].append(round(drafted - began, 4))
            log["verify_ms"].append(round(verified - drafted, 4))
        log["batch_costs"] = costs.relative[: max(map(len, log["drafted"]), default=0) + 1]
        branch.keep("speculation", log)
        _record(branch, log)
        return branch

    async def _draft(self, drafter: Drafter, branch: Branch, step: int) -> tuple[int, list[int]]:
        """How many guesses were asked for, and those to check."""
        room = branch.room - 1
        if self.draft_tokens is not None:
            return self.draft_tokens, await first_guesses(drafter, min(self.draft_tokens, room))
        earlier = branch.precedent.get("speculation")
        if earlier and step < len(earlier["asked"]):
            asked = min(earlier["asked"][step], room)
            return asked, (await first_guesses(drafter, asked))[: len(earlier["drafted"][step])]
        at_least = _FIRST_DRAFT if drafter.cost and not step else 0
        costs = branch.batch_costs.relative
        return await best_draft(drafter, min(_MOST_ADAPTIVE, len(costs) - 1, room), costs, at_least)


def _record(branch: Branch, log: Speculation) -> None:
    steps, drafted, accepted = len(log["drafted"]), sum(map(len, log["drafted"])), sum(log["accepted"])
    rest = log["drafted"][-1][log["accepted"][-1] :] if steps else []
    # An output may stop at a drafted token. That one was right, and those after it were never judged.
    stopped = rest[:1] == [branch.last_token]
    if stopped:
        drafted -= len(rest) - 1
    branch.record("accept_rate", (accepted + stopped) / drafted if drafted else None)
    branch.record("tokens_per_step", 1 + accepted / steps if steps else None)
    branch.record("draft_ms", sum(log["draft_ms"]))
    branch.record("verify_ms", sum(log["verify_ms"]))
