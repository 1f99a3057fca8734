"""What the Playground starts with, and the other examples of its menu. All run on the default model."""

import json
from typing import Any, NamedTuple

from experiments.presets import catalog
from experiments.spec.prompts.readers import read_prompts
from workbench.ui.kit.panel import Fields


class Example(NamedTuple):
    title: str
    prompt: str
    base: dict[str, Any]
    columns: dict[str, dict[str, Any]]
    """Under the names that the editor gives them, so that they are renamed when they are edited."""
    repeats: int = 1

    def fields(self) -> Fields:
        configs = [{"name": name, "automatic": True, "settings": own} for name, own in self.columns.items()]
        columns = json.dumps({"base": self.base, "configs": configs})
        return Fields(prompt=self.prompt, seeds="1", repeats=str(self.repeats), columns=columns)


# The default model's greedy continuation of it loops from its third sentence.
_STORY = "The old lighthouse keeper looked out at the sea and"
_DRY = {"samplers": [{"type": "dry"}, {"type": "greedy"}]}

_TO_EDIT = read_prompts(catalog.prompt_set_file("speculation"))[0].label

EXAMPLES = {
    "repetition": Example("Break a loop with DRY", _STORY, {"template": "raw"}, {"greedy": {}, "DRY": _DRY}),
    "knobs": Example(
        "Samplers, beams and RoPE",
        _STORY,
        {"template": "raw", "max_tokens": 64},
        {"greedy": {}, "DRY": _DRY, "4 beams": {"beam_width": 4}, "numpy RoPE": {"rope": "numpy"}},
    ),
    "temperature": Example(
        "Three temperatures",
        _STORY,
        {"template": "raw", "max_tokens": 64},
        {
            f"temperature {t}": {"samplers": [{"type": "temperature", "t": t}, {"type": "sample"}]}
            for t in (0.5, 0.9, 1.5)
        },
    ),
    "best_of": Example(
        "Choose the best of eight samples",
        "A ticket costs 8 dollars. How many dollars do 9 tickets cost? Answer in one short sentence.",
        {"samplers": "nucleus", "max_tokens": 48},
        {
            "top-p": {},
            **{
                f"best of N by {by}": {"method": {"type": "best_of", "by": by}}
                for by in ("logprob", "confidence")
            },
        },
    ),
    "ban": Example(
        "Ban phrases, by going back",
        _STORY,
        {"template": "raw", "max_tokens": 64},
        {
            "greedy": {},
            "ban phrases": {"method": {"type": "ban", "phrases": ["like diamonds", "not just a"]}},
        },
    ),
    "speculation": Example(
        "Edit a text faster, by speculation",
        _TO_EDIT,
        {"max_tokens": 64},
        {"greedy": {}, "lookup speculation": {"speculate": "lookup"}},
        repeats=6,
    ),
}
FIRST = EXAMPLES["repetition"]
