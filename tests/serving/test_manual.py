"""The examples in docs/server.md, on our own server and with the tiny model."""

import re
from pathlib import Path

from experiments.engine.settings import DEFAULT_MODEL

PAGE = Path(__file__).parents[2] / "docs" / "server.md"


def test_the_examples_run(own, tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = PAGE.read_text(encoding="utf-8")
    examples = re.findall(r"<!-- needs a server -->\n```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) == text.count("```python") > 0
    for example in examples:
        assert "http://127.0.0.1:7860" in example
        assert DEFAULT_MODEL in example
        names = {}
        exec(example.replace("http://127.0.0.1:7860", own.url).replace(DEFAULT_MODEL, str(tiny_model)), names)
        names["client"].close()
        assert capsys.readouterr().out.strip()
