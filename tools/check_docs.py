"""Runs every example in the README and the docs for real, and checks their links.

Each page gets an empty folder and database. A YAML block is run as an experiment, a Python block as a script
and an `sh` block by bash. A comment on the line above a block changes that:

    <!-- file: NAME -->        save it under that name for later blocks, and do not run it
    <!-- not run: WHY -->      leave it out
    <!-- needs a server -->    leave it to the server's tests

A page that uses experiment 1 without running anything first is given one.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
_BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
_RUNNERS = {"yaml": ["workbench", "run"], "python": [sys.executable], "sh": ["bash", "-euo", "pipefail"]}
_FIRST = """
prompts: [The ferry left an hour late, The oldest map showed, A volcano begins]
base: {template: raw, max_tokens: 24}
configs: {greedy: {}, dry: {samplers: greedy + dry}}
"""


def check_links(page: Path) -> None:
    for target, anchor in _LINK.findall(_BLOCK.sub("", page.read_text(encoding="utf-8"))):
        linked = page.parent / target if target else page
        if not linked.exists():
            sys.exit(f"{page.name}: the link to {target} is broken")
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        if anchor and anchor not in [
            re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
        ]:
            sys.exit(f"{page.name}: {linked.name} has no heading #{anchor}")


def run_examples(page: Path, folder: Path) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"WORKBENCH_HOME": str(folder / "home"), "PATH": path}

    def run(language: str, text: str) -> None:
        script = folder / f"example.{language}"
        script.write_text(text, encoding="utf-8")
        done = subprocess.run(
            [*_RUNNERS[language], script], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{page.name}: this example ended with status {done.returncode}:\n{text}\n{done.stderr}")

    for note, language, text in _BLOCK.findall(page.read_text(encoding="utf-8")):
        if note.startswith("file: "):
            (folder / note.removeprefix("file: ")).write_text(text, encoding="utf-8")
        elif language in _RUNNERS and not note.startswith(("not run: ", "needs a server")):
            stored = (folder / "home" / "workbench.db").exists()
            if not stored and re.search(r"workbench[ .]\w+[ (]1\b", text) and "workbench run" not in text:
                run("yaml", _FIRST)
            run(language, text)


def main() -> None:
    pages = [Path(name).absolute() for name in sys.argv[1:]] or [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/**/*.md")),
    ]
    for page in pages:
        check_links(page)
    for page in pages:
        with tempfile.TemporaryDirectory() as folder:
            run_examples(page, Path(folder))
        print(f"{page.relative_to(ROOT)}: ok", flush=True)


if __name__ == "__main__":
    main()
