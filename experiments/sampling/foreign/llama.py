"""llama.cpp's flags. One that is not given has the model's default or llama.cpp's, as in llama.cpp."""

import difflib
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.errors import InputError, suggestion
from experiments.sampling.foreign import imported
from experiments.sampling.foreign.imported import BANNED, Imported, Stage, Values, cutoff, stage

ORDER = {
    "e": "penalties", "d": "dry", "s": "top_n_sigma", "k": "top_k", "y": "typ_p", "p": "top_p",
    "m": "min_p", "x": "xtc", "t": "temperature",
}  # fmt: skip
"""Its default order, with each stage's letter in --sampling-seq."""

_SPELLINGS = {
    "--temperature": "--temp", "--top-nsigma": "--top-n-sigma", "--typical-p": "--typical",
    "--sampler-seq": "--sampling-seq", "-l": "--logit-bias", "-j": "--json-schema",
}  # fmt: skip
_SAMPLING = """
    --samplers --sampling-seq --temp --top-k --top-p --min-p --top-n-sigma --typical --tfs --xtc-probability
    --xtc-threshold --repeat-last-n --repeat-penalty --presence-penalty --frequency-penalty --dry-multiplier
    --dry-base --dry-allowed-length --dry-penalty-last-n --dry-sequence-breaker --adaptive-target
    --adaptive-decay --dynatemp-range --dynatemp-exp --mirostat --mirostat-lr --mirostat-ent --logit-bias
    --grammar --json-schema
"""
_FROM_THE_MODEL = {
    "sequence": "--samplers", "top_k": "--top-k", "top_p": "--top-p", "min_p": "--min-p", "temp": "--temp",
    "xtc_probability": "--xtc-probability", "xtc_threshold": "--xtc-threshold", "mirostat": "--mirostat",
    "penalty_last_n": "--repeat-last-n", "penalty_repeat": "--repeat-penalty",
    "mirostat_tau": "--mirostat-ent", "mirostat_eta": "--mirostat-lr",
}  # fmt: skip
"""The flag whose default each of a GGUF's `general.sampling` keys sets."""

_FLAG = re.compile(r"(--?|[–—])[A-Za-z][\w.-]*(=|\Z)")
_OF_A_SAMPLER = re.compile(
    r"(?!.*(draft|backend)).*-(sampl\w+|penal\w+|dry|xtc|top|\w*temp|mirostat|cfg|grammar|logit|smoothing)\b"
)
"""Forks and other versions have samplers that we lack. Any other flag sets none, and there are hundreds."""
_ALIASES = {"typ": "typp", "typicalp": "typp", "nucleus": "topp", "temp": "temperature", "tfsz": "tfs"}
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


def looks_like_flags(text: str) -> bool:
    """Flags alone, or after a program's name, perhaps under comments."""
    return bool(
        re.search(r"(?m)\A(?:\s*#.*$)*\s*(?:\$ )?(?:[^\s:{]+(?:\s*[\\^`])?\s+)?(?:--?|[–—])[a-z]", text)
    )


def from_flags(text: str, recommended: Mapping[str, Any] | None = None) -> Imported:
    """`recommended` are a model's `general.sampling` values, by their last names. The text may be empty."""
    given, passed_over = _parse(text)
    written = [
        word for flag, own in given.items() if flag != "--ignore-eos" for v in own for word in (flag, v)
    ]
    defaults = {flag: (recommended or {}).get(key) for key, flag in _FROM_THE_MODEL.items()}
    values = Values(defaults | {flag: own[-1] for flag, own in given.items()})
    number, temperature = values.number, max(values.number("--temp", 0.8), 0)
    selector = imported.mirostat(
        values.whole("--mirostat", 0), number("--mirostat-ent", 5), number("--mirostat-lr", 0.1)
    )
    stages = _stages(values, temperature, given["--dry-sequence-breaker"])
    if selector:
        chain = imported.temperature(temperature) + selector
    else:
        names = _order(values, ["--samplers", *given])
        names.sort(key=lambda name: name == "adaptive_p")
        chain = [each for name in names for each in stages[name]]
    notes = [f"passed over, as no part of a chain: {' '.join(passed_over)}"] if passed_over else []
    idle = [own[0]["type"] for name, own in _asked_for(stages, given).items() if own[0] not in chain]
    if idle:
        cause = "Mirostat replaces the other stages" if selector else "the order of samplers leaves it out"
        notes.append(f"{', '.join(idle)} is left out, as in llama.cpp: {cause}")
    settings = {"ignore_eos": True} if given["--ignore-eos"] else {}
    return Imported("llama.cpp", _constraints(given) + chain, settings, notes, shlex.join(written))


def _asked_for(stages: dict[str, list[Stage]], given: dict[str, list[str]]) -> dict[str, list[Stage]]:
    """The active stages, less those that are only llama.cpp's defaults."""
    default = {"top_k": "--top-k", "top_p": "--top-p", "min_p": "--min-p", "temperature": "--temp"}
    return {
        name: own for name, own in stages.items() if own and (name not in default or given[default[name]])
    }


def _parse(text: str) -> tuple[dict[str, list[str]], list[str]]:
    """Every value of each sampling flag, and the other flags."""
    words = _words(text)
    given: dict[str, list[str]] = defaultdict(list)
    sampling, passed_over = _SAMPLING.split(), []
    while words:
        written, joined, value = words.pop().partition("=")
        flag = written.replace("_", "-")
        flag = _SPELLINGS.get(flag, flag)
        if flag in sampling:
            if not joined and (not words or words[-1] in sampling):
                raise InputError(f"{written} needs a value")
            given[flag].append(value if joined else words.pop())
        elif flag == "--ignore-eos":
            given[flag].append(value)
        else:
            _refuse_unless_harmless(written, flag, sampling)
            passed_over.append(written)
            while words and not _FLAG.match(words[-1]):
                words.pop()
    if text and not given:
        raise InputError("there is no sampling flag in it, such as --temp")
    return given, passed_over


def _words(text: str) -> list[str]:
    """From last to first, without the program's name."""
    text = re.sub(r"\A(?:\s*#.*\n)*\s*(?:\$ )?", "", text)
    try:
        words = shlex.split(re.sub(r"[\\^`][ \t]*\r?\n", " ", text).replace("\u00a0", " "))
    except ValueError as error:
        raise InputError(f"the flags cannot be read: {str(error).lower()}") from None
    return words[::-1] if not words or words[0][:1] in "-–—" else words[:0:-1]


def _refuse_unless_harmless(word: str, flag: str, sampling: Sequence[str]) -> None:
    if word[:1] in ("–", "—"):
        raise InputError(f"{word:.60} begins with a long dash, where a flag has two hyphens")
    if not _FLAG.match(word):
        raise InputError(f"{word!r:.60} is not a flag or a flag's value: quote a value that has spaces")
    if flag in ("--grammar-file", "--json-schema-file", "-jf"):
        raise InputError(f"{word} names a file: give its text to --grammar or --json-schema")
    meant = difflib.get_close_matches(flag.lower(), [*sampling, "--ignore-eos"], n=1, cutoff=0.84)
    if meant or _OF_A_SAMPLER.match(flag):
        hint = f"did you mean {meant[0]!r}?" if meant else "remove it"
        raise InputError(f"{word:.60} is not a flag that the workbench has: {hint}")


def _stages(values: Values, temperature: float, breakers: list[str]) -> dict[str, list[Stage]]:
    number, whole = values.number, values.whole
    spread, target, sigmas = (
        number("--dynatemp-range", 0),
        number("--adaptive-target", -1),
        number("--top-n-sigma", -1),
    )
    multiplier, base, window = (
        number("--dry-multiplier", 0),
        number("--dry-base", 1.75),
        whole("--dry-penalty-last-n", 64),
    )
    dry: dict[str, Any] = {"allowed_length": whole("--dry-allowed-length", 2), "last_n": window}
    if breakers:
        kept = breakers[len(breakers) - breakers[::-1].index("none") :] if "none" in breakers else breakers
        dry["breakers"] = [_unescape(breaker) for breaker in kept if breaker]
    dynamic = stage(
        spread > 0, "dynamic_temperature", t=temperature, range=spread, exponent=number("--dynatemp-exp", 1)
    )
    return {
        "penalties": imported.penalties(
            whole("--repeat-last-n", 64),
            number("--repeat-penalty", 1),
            number("--frequency-penalty", 0),
            number("--presence-penalty", 0),
        ),
        "dry": stage(
            multiplier and window, "dry", multiplier=multiplier, base=base if base >= 1 else 1.75, **dry
        ),
        "top_n_sigma": stage(sigmas > 0, "top_n_sigma", n=sigmas),
        "top_k": imported.top_k(whole("--top-k", 40)),
        "tfs": cutoff("tail_free", number("--tfs", 1), 1),
        "typ_p": cutoff("typical", number("--typical", 1), 1),
        "top_p": cutoff("top_p", number("--top-p", 0.95), 1),
        "min_p": cutoff("min_p", number("--min-p", 0.05), 0),
        "xtc": imported.xtc(number("--xtc-probability", 0), number("--xtc-threshold", 0.1)),
        "temperature": dynamic or imported.temperature(temperature),
        "adaptive_p": stage(target >= 0, "adaptive_p", p=target, decay=number("--adaptive-decay", 0.9)),
    }


def _order(values: Values, flags: list[str]) -> list[str]:
    chosen = [flag for flag in flags if flag in ("--samplers", "--sampling-seq") and flag in values]
    if not chosen:
        names = list(ORDER.values())
        # The versions that had tail-free sampling ran it here.
        return [*names[: names.index("typ_p")], "tfs", *names[names.index("typ_p") :]]
    if chosen[-1] == "--samplers":
        return sampler_names(str(values.get("--samplers")).split(";"))
    letters = ORDER | {"a": "adaptive_p", "f": "tfs"}
    return sampler_names([letters.get(letter, letter) for letter in values.get("--sampling-seq")])


def sampler_names(written: Sequence[str]) -> list[str]:
    """The names in an order of samplers, however llama.cpp allows them to be spelled."""
    known = {name.replace("_", ""): name for name in (*ORDER.values(), "adaptive_p", "tfs")}
    names = []
    for word in filter(None, map(str.strip, written)):
        bare = re.sub("[-_]", "", word.lower())
        if (bare := _ALIASES.get(bare, bare)) not in known:
            raise InputError(
                f"the workbench lacks the sampler {word!r:.40}: {suggestion(word, known.values())}"
            )
        names.append(known[bare])
    return names


def _unescape(text: str) -> str:
    def character(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else _ESCAPES.get(escape[2], escape[2])

    data = re.sub(rb"""\\(?:x([0-9a-fA-F]{2})|([nrt'"\\]))""", character, text.encode(errors="replace"))
    return data.decode(errors="replace")


def _constraints(given: dict[str, list[str]]) -> list[Stage]:
    bias: dict[str, float] = defaultdict(float)
    for written in given["--logit-bias"]:
        if not (parts := re.fullmatch(r"(\d{1,9})([+-](?:inf|\d*\.?\d+(?:e[+-]?\d+)?))", written.lower())):
            raise InputError(
                f"--logit-bias is a token's id and a signed number, such as 15043-1, got {written!r:.40}"
            )
        token = str(int(parts[1]))
        bias[token] = min(max(bias[token] + float(parts[2]), BANNED), -BANNED)
    grammar, schema = (given[flag][-1] if given[flag] else "" for flag in ("--grammar", "--json-schema"))
    if grammar and schema:
        raise InputError("give --grammar or --json-schema, not both")
    return [
        *stage(grammar, "grammar", grammar=grammar),
        *stage(schema, "json_schema", schema=schema),
        *stage(any(bias.values()), "logit_bias", bias=dict(bias)),
    ]
