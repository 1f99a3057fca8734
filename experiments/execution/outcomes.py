"""From what a worker generated to what is stored."""

from dataclasses import astuple
from typing import Any, cast

from experiments.children.control import Control
from experiments.decoding.records import Hypothesis
from experiments.execution import environment
from experiments.execution.scoring import scored
from experiments.execution.work import Commit, Conversation, case_of
from experiments.metrics.columns import RESERVED
from experiments.metrics.metric import METRICS
from experiments.pinning.plan import Plan
from experiments.pinning.topology import Topology
from experiments.plugins import source_hash
from experiments.worker.messages import Generated
from storage import environments
from storage.records import BeamRecord, Evidence, Outcome

Turns = list[Generated | str]
"""For each trial of a conversation, what was generated or why it failed."""

AFTER_FAILURE = "an earlier turn of this conversation failed"


class Recorder:
    """Adds the host's side to what its workers generate under one plan."""

    def __init__(self, topology: Topology, plan: Plan, run_code: bool, control: Control) -> None:
        self._plan, self._run_code, self._control = plan, run_code, control
        self._environment = environment.describe() | {
            "topology": topology.model_dump(mode="json"),
            "metrics": {name: digest for name, cls in METRICS.all().items() if (digest := source_hash(cls))},
        }

    def add(self, commit: Commit, conversation: Conversation, turns: Turns) -> None:
        replies = list(conversation.replies)
        for (trial_id, _), turn in zip(conversation.trials, turns, strict=True):
            if isinstance(turn, str):
                commit.outcomes[trial_id] = Outcome("failed", error=turn)
                continue
            described = self._environment | turn.environment
            digest = environments.digest(described)
            commit.environments[digest] = described
            seed = case_of(conversation.prompt, conversation.seed, replies).sampler_seed
            commit.outcomes[trial_id] = scored(
                self._outcome(turn, digest, seed),
                conversation.prompt,
                [each.reply or "" for each in replies],
                self._run_code,
                self._control,
            )
            replies.append(turn.generation)

    def _outcome(self, turn: Generated, digest: str, sampler_seed: int) -> Outcome:
        generation, plan = turn.generation, self._plan
        resolved = turn.evidence["resolved"] | {"threads": plan.threads, "pinning": plan.policy}
        notes = [*plan.notes, *plan.warnings]
        counts: dict[str, Any] = {"n_tokens": len(generation.token_ids), "logprob": sum(generation.logprobs)}
        # What a method records is stored beside the metrics, whose names users choose too.
        recorded = {name: value for name, value in generation.measures.items() if name not in RESERVED}
        measured = {name: value for name, value in generation.measures.items() if name in RESERVED}
        return Outcome(
            status="ok",
            environment=digest,
            sampler_seed=sampler_seed,
            finish_reason=generation.finish_reason,
            text=generation.text,
            measures=turn.measures | measured | counts,
            metrics=recorded,
            evidence=cast(
                Evidence, {**turn.evidence, **generation.evidence, "resolved": resolved, "notes": notes}
            ),
            prompt_token_ids=turn.prompt_tokens[
                : len(turn.prompt_tokens) - len(turn.evidence.get("healed", ()))
            ],
            token_ids=generation.token_ids,
            logprobs=generation.logprobs,
            token_ms=[round(ms, 4) for ms in generation.timing.step_ms[1:]] if generation.timing else None,
            beams=list(map(_beam_record, generation.beams)) or None,
            tree=[astuple(node) for node in generation.tree] or None,
            token_details=generation.details,
            reasoning=generation.reasoning,
            answer=generation.thought.answer if generation.thought else None,
        )


def _beam_record(beam: Hypothesis) -> BeamRecord:
    record = BeamRecord(
        token_ids=beam.token_ids,
        text=beam.text,
        score=beam.score,
        logprob=beam.logprob,
        finish_reason=beam.finish_reason,
    )
    if beam.thought:
        record["reasoning"], record["answer"] = beam.thought
    return record
