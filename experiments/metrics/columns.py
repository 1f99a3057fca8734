"""The columns of the trials table that the workbench fills itself, and what the comparable ones mean."""

from dataclasses import dataclass
from typing import Literal

Better = Literal["higher", "lower", "neither"]
Bounds = tuple[float | None, float | None]
Kind = Literal["latency", "quality", "diagnostic"]

CUT_OFF = ("length", "context")
"""The finish reasons of an output that had not come to its end."""


@dataclass(frozen=True)
class Measure:
    """Anything that configurations can be compared by."""

    name: str
    label: str
    unit: str
    definition: str
    better: Better
    kind: Kind = "quality"
    """Latency belongs to one machine and varies between repeats. The rest follows from the tokens."""
    bounds: Bounds = (None, None)
    ratio: bool = False
    """Positive and skewed: compared as a ratio, and summarised by the geometric mean."""
    binary: bool = False
    """Pass or fail, so that its mean is a proportion."""

    @property
    def title(self) -> str:
        """With the unit, unless the label names it already, as "Tokens spent" does."""
        named = self.label.lower().startswith(self.unit)
        return self.label if named else f"{self.label} ({self.unit})"


def _timed(name: str, label: str, unit: str, definition: str, better: Better = "lower") -> Measure:
    return Measure(name, label, unit, definition, better, "latency", (0, None), ratio=True)


def _cost(name: str, label: str, unit: str, definition: str) -> Measure:
    """A cost that is often zero, of which a ratio means nothing."""
    return Measure(name, label, unit, definition, "lower", "latency", (0, None))


# fmt: off
MEASURED = (
    _timed("ms_per_token", "Time per token", "ms",
           "Decode time over decode steps, sampling included and the first token excluded."),
    _timed("total_ms", "Total time", "ms", "From the start of the prefill to the last token."),
    _timed("ttft_ms", "Time to first token", "ms", "The prefill and the choice of the first token."),
    _timed("tokens_per_s", "Speed", "tokens/s", "Tokens generated each second.", "higher"),
    _timed("token_p50_ms", "Per-token p50", "ms", "The median decode step of a trial."),
    _timed("token_p95_ms", "Per-token p95", "ms", "The 95th percentile of a trial's decode steps."),
    _timed("token_p99_ms", "Per-token p99", "ms", "The 99th percentile of a trial's decode steps."),
    _timed("prefill_ms", "Prefill time", "ms", "Evaluating the prompt."),
    _timed("decode_ms", "Decode time", "ms", "All decode steps, sampling and RoPE included."),
    _timed("sampling_ms", "Sampling time", "ms", "The sampler chain, and the method's own code."),
    _timed("tokenize_ms", "Tokenising time", "ms", "Turning the prompt into tokens, outside the clock."),
    _cost("load_ms", "Load time", "ms", "Loading the model, outside the clock."),
    _timed("peak_rss_mb", "Peak memory", "MB", "The worker's largest resident set."),
    _timed("rope_ms_per_token", "RoPE time", "ms/token", "All time in an external RoPE backend."),
    _cost("rope_kernel_ms_per_token", "RoPE kernel time", "ms/token", "The rotation itself."),
    _cost("rope_transfer_ms_per_token", "RoPE launch and transfer", "ms/token",
          "Launching the kernel and moving its data."),
    _cost("rope_hook_ms_per_token", "RoPE hook time", "ms/token", "The graph hook's own cost."),
    _cost("context_switches", "Context switches", "per trial", "Times a compute thread left its CPU."),
    _cost("migrations", "Migrations", "per trial", "Times a compute thread moved to another CPU."),
    _cost("queue_ms", "Queue time", "ms", "From a request's arrival until a worker starts on it."),
    _timed("arrival_ttft_ms", "Arrival to first token", "ms", "Queue time plus time to first token."),
    _timed("round_tokens_per_s", "Total throughput", "tokens/s",
           "Tokens from all workers in a round, over the round's length.", "higher"),
    Measure("n_tokens", "Output length", "tokens", "Tokens generated, with the end token.", "neither",
            "diagnostic", (0, None)),
    Measure("cut_off", "Cut off", "share", "1 if `max_tokens` or the context ended the output.", "neither",
            "diagnostic", (0, 1), binary=True),
    Measure("tokens_spent", "Tokens spent", "tokens",
            "Tokens generated on all of a trial's branches of the main model, kept or not.", "lower",
            "diagnostic", (0, None)),
    Measure("gflops", "Compute", "GFLOPs",
            "2 × parameters × tokens evaluated, over all models and prompts, as if the trial ran alone.",
            "lower", "diagnostic", (0, None)),
    Measure("reasoning_tokens", "Thought length", "tokens", "Tokens of a thought, with its closing marker.",
            "neither", "diagnostic", (0, None)),
    Measure("accept_rate", "Drafts accepted", "share", "Drafted tokens that the trial's chain then chose.",
            "higher", "latency", (0, 1)),
    _timed("tokens_per_step", "Tokens a step", "tokens",
           "Tokens after the first, over the main model's forward passes after the prefill.", "higher"),
    _cost("draft_ms", "Drafting time", "ms", "Proposing tokens, over all steps of a trial."),
    _cost("verify_ms", "Verifying time", "ms", "The main model's passes over drafted tokens, in all steps."),
    Measure("kl", "KL divergence", "nats",
            "Mean KL divergence from the baseline's distribution at each token of the text.", "lower",
            bounds=(0, None)),
    Measure("top1_agreement", "Same likeliest token", "share",
            "Tokens of the text at which the likeliest token is the baseline's.", "higher", bounds=(0, 1)),
    Measure("logprob", "Log-probability", "nats",
            "The sum over the output's tokens, under the untouched distribution. Short outputs raise it.",
            "neither", "diagnostic", (None, 0)),
    Measure("judge_perplexity", "Judge perplexity", "",
            "Perplexity of the output under a second model. Loops lower it.", "neither", "quality",
            (1, None), ratio=True),
    Measure("drift_max_logit", "Largest logit drift", "logits",
            "The largest difference from native RoPE's logits on the same tokens.", "lower", "diagnostic",
            (0, None)),
    Measure("drift_kl", "KL drift", "nats",
            "KL divergence from native RoPE's distribution on the same tokens.", "lower", "diagnostic",
            (0, None)),
    Measure("drift_top1", "Top-1 agreement", "share",
            "Steps whose likeliest token is the same as with native RoPE.", "higher", "diagnostic", (0, 1)),
)

ACROSS_SEEDS = (
    *(
        Measure(f"distinct_{n}", f"Distinct-{n}", "share",
                f"Different word {n}-grams over all word {n}-grams, pooled over the seeds of one prompt.",
                "higher", bounds=(0, 1))
        for n in (1, 2, 3)
    ),
    Measure("self_bleu", "Self-BLEU", "0-100",
            "Mean BLEU of each seed's output against the other seeds' outputs for the same prompt.",
            "lower", bounds=(0, 100)),
)

SEMANTIC_DIVERSITY = Measure(
    "semantic_diversity", "Semantic diversity", "",
    "The Vendi score of the embeddings of one prompt's seeds: how many different outputs they are worth.",
    "higher", bounds=(1, None))
MEANING = {measure.name: measure for measure in (
    Measure("relevance", "Relevance", "",
            "The cosine of the output's embedding to the prompt's. Repeating the prompt raises it.", "higher",
            bounds=(-1, 1)),
    Measure("similarity", "Similarity", "",
            "The cosine of the output's embedding to the expected answer's.", "higher", bounds=(-1, 1)),
    SEMANTIC_DIVERSITY,
)}
"""What an embedder gives. As with any built-in metric, a plug-in of the same name takes its place."""

WIN_RATE = Measure("win_rate", "Win rate", "share",
                   "Blind votes won, a tie counting as half.", "higher", bounds=(0, 1), binary=True)

ON_REQUEST = frozenset({
    "prefill_ms", "decode_ms", "tokenize_ms", "load_ms", "peak_rss_mb", "token_p50_ms", "token_p99_ms",
    "rope_kernel_ms_per_token", "rope_transfer_ms_per_token", "rope_hook_ms_per_token", "context_switches",
    "migrations", "draft_ms", "verify_ms",
})
"""Compared only when named: each further test makes the correction stricter for all the others."""

RECORDED = frozenset({
    "experiment", "experiment_uuid", "trial", "trial_uuid", "config", "settings", "prompt", "prompt_index",
    "turn", "seed", "sampler_seed", "repeat", "status", "error", "finish_reason", "prompt_token_ids",
    "token_ids", "text", "token_ms", "logprobs", "machine", "disturbed", "rope_calls", "rope_device",
    "thread_cpus", "runtime_cpus", "worker", "round", "expected", "check", "beams", "tree",
    "forgotten_turns", "score_errors", "model_sha256", "judge", "judge_sha256", "answer", "reasoning",
    "extracted", "columns", "rope_layers", "embedder", "embedder_sha256",
    "prefill_cpus", "cpu_moe_layers", "lora_weights", "lora_sha256",
})
"""Columns that describe a trial and are not compared."""
# fmt: on

RESERVED = RECORDED | {measure.name for measure in (*MEASURED, *ACROSS_SEEDS, WIN_RATE)}
"""Names that a metric may not take, since its values become a column."""
