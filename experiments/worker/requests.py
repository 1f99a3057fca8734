"""From a configuration and a case to what the stepper is asked."""

from functools import partial

from experiments.decoding.method import Method
from experiments.decoding.prompting import TOKEN_IDS, prompt_tokens, raw_text, replies_as_text, uses_chat
from experiments.decoding.trial import Asked, Request
from experiments.engine.model import Model
from experiments.errors import InputError, one_line
from experiments.spec.settings import Settings
from experiments.worker.messages import Case
from experiments.worker.sizing import Fitted


def request_of(model: Model, settings: Settings, case: Case, fitted: Fitted) -> Request:
    columns = {name: value for name, value in case.columns.items() if name not in case.withheld}
    asked = Asked(case.messages[-1]["content"], columns, case.check, partial(_retold, model, settings, case))
    return Request(
        _made_for(settings.method, asked) if settings.method else settings.decoder,
        settings,
        fitted.tokens,
        case.sampler_seed,
        fitted.capacity,
        asked,
        {other.model: role for role, other in settings.decoder.other_models(settings).items()},
        criteria=settings.method_judge.criteria if settings.method_judge else {},
        precedent=case.precedent or {},
    )


def _made_for(method: Method, asked: Asked) -> Method:
    """Each trial has its own instance, so that what one leaves in it cannot reach the next."""
    try:
        ready = method.parse(method.model_dump()).for_prompt(asked.text, asked.columns)
    except InputError:
        raise
    except Exception as error:  # A user's method can raise anything.
        raise InputError(f"method {method.type}: for_prompt failed: {one_line(error)}") from None
    if not isinstance(ready, Method):
        raise InputError(f"method {method.type}: for_prompt should return a method, got {ready!r:.60}")
    return ready


def _retold(model: Model, settings: Settings, case: Case, text: str) -> list[int]:
    """The system message, the examples and earlier turns stay."""
    *earlier, last = replies_as_text(case.messages) if case.scripted else case.messages
    if last["role"] == TOKEN_IDS:
        earlier, last = [], {"role": "user"}
    messages = [*earlier, {**last, "content": text}]
    if not (uses_chat(model, settings) or raw_text(messages)):
        return model.tokenize("")
    tokens = prompt_tokens(model, settings, messages)
    if len(tokens) >= (limit := settings.context or model.n_ctx_train):
        raise InputError(f"the other prompt has {len(tokens):,} tokens, and the context holds {limit:,}")
    return tokens
