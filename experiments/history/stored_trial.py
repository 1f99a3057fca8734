"""Looking into one stored trial. Detail is recomputed on demand, so timed trials pay nothing for it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from experiments.children.control import Control
from experiments.decoding.inspection import TokenDetail
from experiments.decoding.records import TreeNode
from experiments.decoding.token_scores import TokenScores, Wanted
from experiments.engine.files.resolve import names_a_gguf
from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.execution.work import case_of, messages_of
from experiments.history import store
from experiments.spec.experiment import Experiment
from experiments.spec.files import non_default
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings, revisions
from experiments.worker.messages import DetailTokens, Inspect, MeasureDrift, Pieces, Recorded, ScoreTokens
from storage import environments, trials
from storage.database import Database
from storage.records import Outcome, TokenDetails

if TYPE_CHECKING:
    from experiments.worker.drift import Drift


class StoredTrial:
    def __init__(self, db: Database, trial: int | str) -> None:
        self._db = db
        self.record = store.find_trial(db, trial)
        self.outcome = self.record.outcome
        if self.outcome.status != "ok":
            raise InputError(
                f"trial {trial} has no output: {self.outcome.error or f'it is {self.outcome.status}'}"
            )
        self.config = store.config_records(db, self.record.experiment_id)[self.record.key.config]
        self.environment = environments.of_experiment(db, self.record.experiment_id)[
            self.outcome.environment or ""
        ]

    def tree(self) -> list[TreeNode]:
        return [TreeNode(*node) for node in self.outcome.tree or ()]  # type: ignore[arg-type]

    def pieces(self, executor: Executor, control: Control) -> list[bytes]:
        """The bytes of each generated token."""
        return self._ask(executor, control, Pieces)

    def pieces_of(self, tokens: list[int], executor: Executor, control: Control) -> list[bytes]:
        return self._ask(executor, control, lambda recorded: Pieces(replace(recorded, tokens=tokens)))

    def token_scores(self, wanted: Wanted, executor: Executor, control: Control) -> TokenScores:
        return self._ask(executor, control, ScoreTokens, self.outcome.logprobs, wanted)

    def token_details(self, executor: Executor, control: Control) -> TokenDetails:
        """By evaluating the output again."""
        if (scored := (self.outcome.evidence or {}).get("likelihood")) and scored["windows"] > 1:
            raise InputError(f"trial {self.record.id} has no details of its tokens: replay its experiment")
        return self._ask(executor, control, DetailTokens)

    def detail(self, position: int, executor: Executor, control: Control) -> TokenDetail:
        self._check_position(position)
        case = case_of(self._prompt(), self.record.key.seed, self._earlier_turns())
        case = case._replace(sampler_seed=self.outcome.sampler_seed or 0)
        return self._ask(executor, control, Inspect, case, position, control.stall_timeout_s)

    @property
    def is_gguf(self) -> bool:
        """Whether its model was used as it is, and so cannot be converted to another type."""
        settings, used = self.config.settings, self.environment["model"]
        return used["quant"] != settings["quant"] or names_a_gguf(settings["model"], used["revision"])

    def drift_at_f32(self, executor: Executor, control: Control) -> "Drift":
        """The backend's drift on these tokens with F32 weights, where rounding does not magnify it."""
        if self.config.settings["rope"] == "native":
            raise InputError("this trial used native RoPE, which is what drift is measured against")
        if self.is_gguf:
            raise InputError(
                "a GGUF file cannot be turned back into F32: run its F32 version to see that figure"
            )
        exact = {"quant": "f32", "kv_type": None, "k_type": None, "v_type": None}
        return self._ask(executor, control, MeasureDrift, changes=exact)

    def _ask(
        self,
        executor: Executor,
        control: Control,
        kind: Any,
        *more: Any,
        changes: Mapping[str, Any] | None = None,
    ) -> Any:
        settings = Settings.parse(self._settings() | dict(changes or {}))
        if settings.reads_columns:
            settings = settings.for_prompt(self._prompt().columns)
        models = {} if changes else environments.models_in(self.environment)
        hashes = {role: model["sha256"] for role, model in models.items()}
        prompt = [*(self.outcome.prompt_token_ids or ()), *(self.outcome.evidence or {}).get("healed", ())]
        recorded = Recorded(settings.stored(), hashes, prompt, self.outcome.token_ids or [])
        with executor.reserved(control):
            return executor.ask(settings, kind(recorded, *more), control)

    def _prompt(self) -> Prompt:
        experiment = store.experiment_of(self._db, store.find(self._db, self.record.experiment_id))
        return experiment.prompts[self.record.key.prompt_index]

    def _earlier_turns(self) -> list[Outcome]:
        key = self.record.key
        same = {name: value for name, value in key._asdict().items() if name != "turn"}
        stored = trials.stream(self._db, self.record.experiment_id, trials.BULKY, **same) if key.turn else ()
        return [each.outcome for each in stored][: key.turn]

    def _settings(self) -> dict[str, Any]:
        return self.config.settings | revisions(environments.models_in(self.environment))

    def _check_position(self, position: int) -> None:
        if "likelihood" in (self.outcome.evidence or {}):
            raise InputError("these tokens are a given text's: no sampler chose them, so none can be traced")
        if "opening" in (self.outcome.evidence or {}):
            raise InputError("this trial only times a likelihood study: inspect one from another mode")
        if not 0 <= position < (count := len(self.outcome.token_ids or ())):
            raise InputError(f"position should be from 0 to {count - 1}, got {position}")

    def branch(self, position: int, token: int) -> Experiment:
        """An experiment that repeats this output up to `position`, takes `token` there, and goes on."""
        self._check_position(position)
        key, prompt = self.record.key, self._prompt()
        described: Any = prompt
        if prompt.turns:
            replies = [outcome.reply or "" for outcome in self._earlier_turns()]
            forgotten = (self.outcome.evidence or {}).get("forgotten_turns", 0)
            messages = messages_of(prompt, replies)[2 * forgotten :]
            described = {"messages": messages, "shots": prompt.shots, "columns": prompt.columns}
        forced = [*(self.outcome.token_ids or ())[:position], token]
        settings = non_default(self._settings() | {"forced_tokens": forced, "workers": 1})
        return Experiment.parse(
            {
                "name": f"Branch of trial {self.record.id} at token {position + 1}",
                "prompts": [described],
                "seeds": [key.seed],
                "configs": {self.config.name[:200]: settings},
            }
        )
