"""Chat templates that treat thoughts in the three ways that real ones do."""

_TURNS = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}<|start|>assistant\n"
)

SWITCHED = _TURNS + "{% if enable_thinking is false %}<think></think>{% endif %}"
OPENS = _TURNS + "<think>\n"
CHANNELS = (
    "Reasoning: {{ reasoning_effort | default('medium') }}\n{% for m in messages %}"
    "{% if '<|channel|>analysis' in m.content %}{{ raise_exception('a reply was fed back raw') }}{% endif %}"
    "{% endfor %}" + _TURNS
)
