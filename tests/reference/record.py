"""Records what Transformers does, in float32. Needs the `bench` extra.

python -m tests.reference.record [tokens] [greedy] [variants] [beams] [tiny_beams]
"""

import functools
import itertools
import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from experiments.engine.settings import DEFAULT_MODEL as SMOL
from tests.reference.checkpoints import END, HALT, STOP, VARIANTS, write_checkpoint
from tests.reference.recorded import FOLDER

GPT2 = "openai-community/gpt2"
# The tokens at which llama.cpp ends a generation. It adds those it knows by name to the checkpoint's own.
END_TOKENS = {SMOL: [0, 2, 4], GPT2: [50256]}

TEXTS = [
    "Hello, world! It's 2024, and I'M paying $1,234.56 (isn't that 12345 too many?).",
    "  two leading spaces,\ttabs\t\tand trailing ones   ",
    "line one\n\nline two\r\n\n\n    indented()\n",
    "Größe, déjà vu, naïve façade, ¿qué tal? Ærø, Łódź",
    "Привет, мир! Γειά σου κόσμε. שלום עולם. مرحبا بالعالم ١٢٣",
    "你好，世界。こんにちは世界。안녕하세요 세계. नमस्ते दुनिया। สวัสดี",
    "👩‍👩‍👧 🎉🎉 e\u0301 ½ ² Ⅷ \u00a0\u2003 \ufeff",
    "a<|endoftext|> b <|im_start|>user\n<|im_end|>",
    "x  1   22\n\n3 .5",
]
GREEDY = [
    (SMOL, "raw", "The town council met on Tuesday to discuss"),
    (SMOL, "raw", "Die Hauptstadt von Österreich ist"),
    (SMOL, "raw", "今天天气很好，我们"),
    (SMOL, "chat", "What is 6 times 7?"),
    (SMOL, "chat", "Écris une phrase sur l'été à Paris ☀️"),
    (GPT2, "raw", "The town council met on Tuesday to discuss"),
    (GPT2, "raw", "Москва — столица"),
    (GPT2, "raw", "def fibonacci(n):\n    if n < 2:"),
]
VARIANT_TEXT = (
    "the 1234  12345 IT'S (a) done!\n\nunmerged café cafe\u0301 <tag é>x<|end|> "
    "and the rest of the story goes on"
)

# Prompts that already hold the chat markers, without the long default system message.
CAPITAL, SUM, THANKS, COLOUR = (
    f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{start}"
    for question, start in [
        ("Capital of France?", "The capital of"),
        ("What is 2+2?", "2 + 2 ="),
        ("Say yes or no.", ""),
        ("What colour is snow?", "Snow is"),
    ]
)
BEAMS = [
    (SMOL, "Once upon a time", {"beam_width": 2, "max_tokens": 10}),
    (SMOL, "Once upon a time", {"beam_width": 4, "max_tokens": 10}),
    (SMOL, "Once upon a time", {"beam_width": 8, "max_tokens": 6}),
    (SMOL, "The best way to", {"beam_width": 16, "max_tokens": 4}),
    (SMOL, "My favourite", {"beam_width": 64, "max_tokens": 2}),
    (SMOL, "La vie est", {"beam_width": 3, "max_tokens": 8}),
    (SMOL, "The sky is", {"beam_width": 4, "max_tokens": 10, "stop": [".", ","], "length_penalty": 0.0}),
    (SMOL, "1, 2, 3,", {"beam_width": 2, "max_tokens": 10, "stop": [", 6"], "early_stopping": True}),
    *(
        (
            SMOL,
            CAPITAL,
            {"beam_width": 2, "max_tokens": 10, "length_penalty": penalty, "early_stopping": mode},
        )
        for penalty, mode in [(1.0, False), (1.0, True), (2.0, "never"), (0.0, False), (-1.0, "never")]
    ),
    (SMOL, CAPITAL, {"beam_width": 4, "max_tokens": 8, "length_penalty": 0.5}),
    (SMOL, CAPITAL, {"beam_width": 2, "max_tokens": 9, "min_tokens": 7}),
    (SMOL, SUM, {"beam_width": 3, "max_tokens": 8, "length_penalty": 0.0}),
    (SMOL, SUM, {"beam_width": 4, "max_tokens": 8, "early_stopping": True}),
    *(
        (SMOL, THANKS, {"beam_width": 4, "max_tokens": 7, "length_penalty": penalty, "early_stopping": mode})
        for penalty, mode in [(0.0, False), (2.0, True), (2.0, False), (1.0, "never")]
    ),
    (SMOL, COLOUR, {"beam_width": 5, "max_tokens": 6, "length_penalty": -0.5}),
    (GPT2, "The town council", {"beam_width": 2, "max_tokens": 10}),
    (GPT2, "The town council", {"beam_width": 5, "max_tokens": 8}),
    (GPT2, "I enjoy walking with my", {"beam_width": 8, "max_tokens": 6}),
    (GPT2, "one two one two one", {"beam_width": 3, "max_tokens": 8, "no_repeat_ngram": 2}),
    (GPT2, "It rained all", {"beam_width": 4, "max_tokens": 8, "stop": [".", ","], "length_penalty": 0.5}),
    *(
        (
            GPT2,
            "Thanks for reading!",
            {"beam_width": 4, "max_tokens": 7, "length_penalty": penalty, "early_stopping": mode},
        )
        for penalty, mode in [(0.0, False), (1.0, True), (-1.0, True), (2.0, "never")]
    ),
    (GPT2, "Thanks for reading!", {"beam_width": 3, "max_tokens": 6, "min_tokens": 3, "length_penalty": 0.0}),
]


@functools.cache
def load(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    # This class reads tokenizer.json as it is. Transformers 5's AutoTokenizer rebuilds SmolLM2's tokenizer as
    # GPT-2's, without the splitting of digits, and so differs where several spaces come before a digit.
    return model, PreTrainedTokenizerFast.from_pretrained(name)


def encode(tokenizer, template, text):
    if template == "raw":
        return tokenizer(text).input_ids
    return tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)[
        "input_ids"
    ]


def generate(model, prompt_ids, **options):
    ids = torch.tensor([prompt_ids])
    return model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **options)


def search(name, prompt, settings, end_tokens):
    model, tokenizer = load(name)
    prompt_ids = encode(tokenizer, "raw", prompt)
    output = generate(
        model,
        prompt_ids,
        num_beams=settings["beam_width"],
        num_return_sequences=settings["beam_width"],
        max_new_tokens=settings["max_tokens"],
        min_new_tokens=settings.get("min_tokens"),
        length_penalty=settings.get("length_penalty", 1.0),
        early_stopping=settings.get("early_stopping", False),
        no_repeat_ngram_size=settings.get("no_repeat_ngram", 0),
        stop_strings=settings.get("stop"),
        tokenizer=tokenizer,
        eos_token_id=end_tokens,
        pad_token_id=end_tokens[0],
        return_dict_in_generate=True,
        output_scores=True,
    )
    lengths = (output.beam_indices >= 0).sum(dim=1).tolist()
    return {
        "prompt": prompt,
        "settings": settings,
        "end_tokens": end_tokens,
        "token_ids": [
            row[len(prompt_ids) :][:n] for row, n in zip(output.sequences.tolist(), lengths, strict=True)
        ],
        "scores": [round(score, 5) for score in output.sequences_scores.tolist()],
    }


def tokens(_):
    for (name, template), text in itertools.product([(SMOL, "raw"), (GPT2, "raw"), (SMOL, "chat")], TEXTS):
        yield {
            "model": name,
            "template": template,
            "text": text,
            "ids": encode(load(name)[1], template, text),
        }


def greedy(_):
    for name, template, prompt in GREEDY:
        model, tokenizer = load(name)
        prompt_ids = encode(tokenizer, template, prompt)
        ids = generate(model, prompt_ids, max_new_tokens=16)[0, len(prompt_ids) :].tolist()
        case = {"model": name, "template": template, "prompt": prompt, "prompt_token_ids": prompt_ids}
        yield case | {"token_ids": ids, "text": tokenizer.decode(ids, skip_special_tokens=True)}


def variants(scratch):
    for index, (variant, options) in enumerate(VARIANTS.items()):
        model, tokenizer = load(write_checkpoint(scratch / str(index), **options))
        ids = encode(tokenizer, "raw", VARIANT_TEXT)
        logits = [round(logit, 4) for logit in model(torch.tensor([ids])).logits[0, -1, ::8].tolist()]
        case = {
            "variant": variant,
            "text": VARIANT_TEXT,
            "ids": ids,
            "chat_ids": encode(tokenizer, "chat", "the"),
        }
        yield case | {"every_eighth_logit": logits}


def beams(_):
    for name, prompt, settings in BEAMS:
        yield {"model": name} | search(name, prompt, settings, END_TOKENS[name])


def tiny_beams(scratch):
    """Every stopping mode against every penalty, on a model where searches finish at many lengths."""
    folder = write_checkpoint(scratch / "beams")
    grid = itertools.product(
        [("the", 2), ("12", 3), ("beam", 6)], [-1.0, 0.0, 1.0, 2.0], [False, True, "never"]
    )
    for (prompt, width), penalty, mode in grid:
        settings = {"beam_width": width, "max_tokens": 20, "length_penalty": penalty, "early_stopping": mode}
        yield search(folder, prompt, settings, [END, STOP, HALT])


if __name__ == "__main__":
    recorders = {recorder.__name__: recorder for recorder in (tokens, greedy, variants, beams, tiny_beams)}
    versions = {"transformers": transformers.__version__, "torch": torch.__version__}
    with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
        for name in sys.argv[1:] or recorders:
            lines = [
                json.dumps(case, ensure_ascii=False) for case in (versions, *recorders[name](Path(scratch)))
            ]
            (FOLDER / f"{name}.jsonl").write_text("\n".join(lines) + "\n", "utf-8")
