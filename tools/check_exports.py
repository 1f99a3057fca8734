"""Run exported requests and commands on a real llama.cpp, and compare them with their trials.

    python tools/check_exports.py FOLDER

FOLDER holds llama-server, llama-cli and llama-completion. The models are at F32, where two builds
round alike. Every export must report no loss, and give the trial's prompt tokens and text.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

import workbench
from experiments.engine.files.resolve import resolve_model
from experiments.engine.settings import ModelSettings
from experiments.history import store
from workbench.other_tools import for_other_tool

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
SWITCHED = TURNS + "<|im_start|>assistant\n{% if OFF %}<think></think>{% endif %}"
TEMPLATES = {
    "its own template": None,
    "thinks unless told": SWITCHED.replace("OFF", "enable_thinking is defined and not enable_thinking"),
    "thinks if told": SWITCHED.replace("OFF", "not enable_thinking"),
}
SHOTS = [{"text": "Q: 1 + 1?\nA:", "answer": " 2"}, {"text": "Q: 2 + 3?\nA:", "answer": " 5"}]
WARM = {"type": "temperature", "t": 1.5}
# These leave several candidates: with one, some builds of llama.cpp draw a random number and others do not.
CHAINS = {
    "greedy": "greedy",
    "top-k": [{"type": "top_k", "k": 40}, {"type": "temperature", "t": 0.8}],
    "cutoffs": [
        WARM,
        {"type": "top_k", "k": 40},
        {"type": "top_p", "p": 0.99},
        {"type": "min_p", "p": 0.001},
    ],
    "dry and xtc": [{"type": "dry", "allowed_length": 1}, {"type": "top_k", "k": 5}, {"type": "xtc"}],
    "mirostat": "mirostat",
    "penalties": [
        {"type": "logit_bias", "bias": {260: -4}},
        {"type": "penalties", "repeat": 1.3},
        {"type": "greedy"},
    ],
}
STORY = {
    "prompts": ["The river ran past the mill, and"],
    "configs": {name: {"samplers": c} for name, c in CHAINS.items()},
}
SUMS = {"prompts": ["Q: 4 + 4?\nA:"], "shots": SHOTS}
THINKING = {"prompts": ["Name three fruits, please."], "sweep": {"thinking": ["auto", "on", "off"]}}
STUDIES: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("its own template", STORY, {"template": "raw"}),
    ("its own template", STORY, {"system": "Be brief. Write \\n for a line break."}),
    ("its own template", SUMS, {"template": "raw"}),
    ("its own template", SUMS, {}),
    ("thinks unless told", THINKING, {}),
    ("thinks if told", THINKING, {}),
]


def model_with(template: str | None, path: Path) -> Path:
    original = resolve_model(ModelSettings(quant="f32"), lambda *_: None).path
    if template is None:
        return original
    script = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--force", "--chat-template", template]
    subprocess.run([*script, original, path], check=True, capture_output=True)
    return path


@contextmanager
def serving(programs: Path, command: str) -> Iterator[httpx.Client]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    name, *flags = shlex.split(command)
    arguments = [str(programs / name), *flags, "--host", "127.0.0.1", "--port", str(port), "--no-warmup"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, stdout=log, stderr=log) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/health").is_success:
                        yield client
                        return
                time.sleep(0.2)
            log.seek(0)
            sys.exit(f"{command} ended:\n{log.read()[-2000:]}")
        finally:
            server.terminate()


def on_the_server(client: httpx.Client, body: dict[str, Any], trial: Any) -> list[str]:
    """What differs."""

    def post(path: str, data: dict[str, Any]) -> Any:
        return client.post(path, json=data).raise_for_status().json()

    is_chat = "messages" in body
    prompt = post("/apply-template", body)["prompt"] if is_chat else body["prompt"]
    tokens = post("/tokenize", {"content": prompt, "add_special": True})["tokens"]
    whole = body | {"seed": int(trial.sampler_seed), "cache_prompt": False, "reasoning_format": "none"}
    (choice,) = post("/v1/chat/completions" if is_chat else "/v1/completions", whole)["choices"]
    text = choice["message"]["content"] if is_chat else choice["text"]
    found = [] if tokens == list(trial.prompt_token_ids) else [f"the prompt is {prompt!r}"]
    return found + differences(text, trial)


def on_the_command_line(program: Path, command: str, body: dict[str, Any], trial: Any) -> list[str]:
    flags = shlex.split(command, comments=True)[1:]
    if prompt := body.get("prompt"):
        flags += ["-no-cnv", "--no-display-prompt"]
    else:
        prompt = body["messages"][-1]["content"]
        flags += ["--single-turn", "--simple-io", "--no-show-timings", "--reasoning-format", "none"]
    flags += ["--prompt", prompt, "--seed", str(trial.sampler_seed), "--no-warmup"]
    done = subprocess.run([program, *flags], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        return [f"it ended with {done.stderr[-300:]!r}"]
    text = done.stdout.rpartition(f"> {prompt}\n")[2].replace("[Start thinking]", "")
    for ending in ("[end of text]", "Exiting...", *body.get("stop", ())):
        text = text.partition(ending)[0]
    return differences(text, trial)


def differences(text: str, trial: Any) -> list[str]:
    # llama.cpp repeats the empty thought that a template wrote.
    text = text.strip().removeprefix("<think></think>")
    return [] if text.strip() == trial.text.strip() else [f"it wrote {text!r}, and the trial {trial.text!r}"]


def check(programs: Path, folder: Path) -> int:
    models = {name: model_with(each, folder / f"{name}.gguf") for name, each in TEMPLATES.items()}
    faults = 0
    for model, study, settings in STUDIES:
        base = {"model": str(models[model]), "max_tokens": 16, "threads": 1, "context": 512} | settings
        result = workbench.run(study | {"seeds": [1], "base": base}, progress=False)
        exports = []
        for trial in result.trials.itertuples():
            command, request = (
                for_other_tool(store.database(), [result.id], [trial.config], format)
                for format in ("llama-cli", "llama-server")
            )
            exports.append((trial, command, json.loads(request)))
        with serving(programs, exports[0][2]["start_with"]) as client:
            for trial, command, body in exports:
                found = {"llama-server": on_the_server(client, body, trial)}
                # llama-cli takes no earlier turns.
                if "prompt" in body or "shots" not in study:
                    name = "llama-completion" if "prompt" in body else "llama-cli"
                    found[name] = on_the_command_line(programs / name, command, body, trial)
                for program, own in found.items():
                    verdict = "; ".join([*own, *body["not_carried_over"]]) or "the same"
                    print(f"{model}, {settings}, {trial.config}, {program}: {verdict}", flush=True)
                    faults += bool(own or body["not_carried_over"])
    return faults


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        if count := check(Path(sys.argv[1]), Path(home)):
            sys.exit(f"{count} exports differ from their trials")
