"""Records sentence-transformers' embeddings. Needs that package.

python -m tests.metrics.record_embeddings
"""

import json
from pathlib import Path

import sentence_transformers

TEXTS = [
    "The town council met on Tuesday to discuss the bridge.",
    "  Größe, déjà vu, naïve façade. Привет, мир! 你好，世界 🎉\n",
    "def add(a, b):\n    return a + b  # [SEP]",
    "",
    # Longer than the 128 tokens at which the tokenizer's own file cuts a text.
    " ".join(f"Boat {number} left the harbour." for number in range(35)),
]

if __name__ == "__main__":
    model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    lines = [{"sentence_transformers": sentence_transformers.__version__}]
    for pooling in ("mean", "cls", "max", "lasttoken"):
        model[1].pooling_mode = pooling
        for text in TEXTS if pooling == "mean" else TEXTS[:1]:
            values = [round(value, 6) for value in model.encode(text)[::8].tolist()]
            lines.append({"pooling": pooling, "text": text, "every_eighth_value": values})
    recorded = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    Path(__file__).with_name("embeddings.jsonl").write_text(recorded, "utf-8")
