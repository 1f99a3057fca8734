"""The judge inside the worker. Its cache keeps the tokens of the last request, for the next one to share."""

import math
import statistics
from time import monotonic

from experiments.decoding.asking import first_answers_share, question_tokens
from experiments.decoding.cache import common_length
from experiments.decoding.method import MAIN
from experiments.decoding.prompting import TOKEN_IDS, as_text, fit
from experiments.decoding.scoring import logprobs_after
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.spec.settings import Settings
from experiments.worker.messages import Judge, Rate, Size
from experiments.worker.probes import unpin
from experiments.worker.resources import Resources

FEWEST_CELLS = 512
ANSWER_AFTER_S = 1.0
"""Only between requests can the job show progress and give way. But each request starts the threads again."""


def perplexity(resources: Resources, request: Judge) -> tuple[str, float | None]:
    settings = Settings.parse(request.settings)
    model = resources.model(settings, {MAIN: request.sha256} if request.sha256 else {})
    sha256 = resources.loaded[MAIN].file.sha256
    prompt, output = prompt_and_output(model, settings, request)
    if not output:
        return sha256, None
    context, kept = _context_for(resources, settings, prompt + output, len(prompt) - 1)
    unpin(resources, settings)
    logprobs = logprobs_after(context, prompt, output, kept)
    resources.evaluated = prompt[:-1]
    return sha256, math.exp(-statistics.fmean(logprobs))


def prompt_and_output(model: Model, settings: Settings, request: Judge) -> tuple[list[int], list[int]]:
    """The judge tokenises both in its own way, so any model can score any other."""
    if request.messages[0]["role"] == TOKEN_IDS:
        raise InputError("a prompt of token ids means nothing to another model")
    if not (output := model.tokenize_text(request.text)):
        return [], []
    messages = request.messages if settings.template == "raw" else as_text(request.messages)
    if model.chat_template is None:
        settings = settings.model_copy(update={"template": "raw", "system": None})
    settings = settings.model_copy(update={"max_tokens": len(output)})
    prompt, _ = fit(model, settings, messages, model.n_ctx_train, may_forget=True)
    if len(prompt) + len(output) > model.n_ctx_train:
        raise InputError(
            f"the prompt and the output exceed the judge's context of {model.n_ctx_train:,} tokens"
        )
    return prompt, output


def rate(resources: Resources, request: Rate) -> list[float | str]:
    settings = Settings.parse(request.settings)
    model = resources.model(settings, {MAIN: request.sha256})
    answers: list[float | str] = []
    placed, deadline = None, monotonic() + ANSWER_AFTER_S
    for question in request.questions:
        try:
            tokens = question_tokens(model, question)
            context, kept = _context_for(resources, settings, tokens, len(tokens) - 1)
            if context is not placed:
                unpin(resources, settings)
                placed = context
            logits = context.prefill(tokens[kept:], start=kept)
            resources.evaluated = tokens
            answers.append(first_answers_share(model, question, logits))
        except InputError as error:
            answers.append(str(error))
        if monotonic() > deadline:
            break
    return answers


def _context_for(
    resources: Resources, settings: Settings, tokens: list[int], most: int
) -> tuple[Context, int]:
    """And how many of these tokens, up to `most`, its first sequence holds already."""
    evaluated = resources.evaluated
    # Without flash attention the logits do not depend on where a text is split between passes. So a rating
    # is the same whatever was rated before it.
    settings = settings.model_copy(update={"flash_attention": False})
    cells = max(FEWEST_CELLS, 1 << (len(tokens) - 1).bit_length())
    before = resources.main_context()
    if before and evaluated:
        cells = max(cells, before.cells)
    context = resources.contexts(settings, Size(cells), len(tokens))[MAIN]
    kept = common_length([evaluated, tokens[:most]]) if context is before else 0
    if not (kept and context.take_back(0, kept)):
        context.drop(0)
        kept = 0
    return context, kept
