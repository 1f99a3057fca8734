"""Bounds on input, set well above real use. docs/reference/limits.md is generated from them."""

from typing import NamedTuple

from experiments.errors import InputError

MIB = 1 << 20


class Limit(NamedTuple):
    most: int
    unit: str
    what: str

    def check(self, amount: float, subject: str) -> None:
        if amount > self.most:
            raise InputError(
                f"{subject} is too large: {amount:,} {self.unit}, and the limit is {self.most:,}"
            )


INPUT_FILE = Limit(64 * MIB, "bytes", "An experiment file or prompt file")
SPREADSHEET_UNPACKED = Limit(256 * MIB, "bytes", "A gzip, Parquet or XLSX prompt file, unpacked")
# Less than BUNDLE_RECORD, so that the manifest of any experiment can be imported.
ALL_PROMPTS = Limit(192 * MIB, "bytes", "The prompts from one file with their columns, as JSON")
TEMPLATE_TIME = Limit(3, "seconds", "Wording one prompt by a template")
BUNDLE = Limit(1024 * MIB, "bytes", "A bundle, and any upload")
BUNDLE_UNPACKED = Limit(8192 * MIB, "bytes", "A bundle, unpacked")
BUNDLE_RECORD = Limit(256 * MIB, "bytes", "A bundle's manifest, or one of its trials")
NESTING = Limit(32, "levels", "Nesting in YAML and JSON")
YAML_NODES = Limit(2_000_000, "values", "A YAML file, with its aliases expanded")
CONFIGURATIONS = Limit(2_000, "configurations", "Configurations in an experiment, sweep included")
TRIALS = Limit(1_000_000, "trials", "Trials in an experiment, counted before the sweep is expanded")
PROMPT = Limit(1_000_000, "characters", "One prompt, with all its messages or turns")
REGEX_SIZE = Limit(100_000, "items", "The pattern of a regex check, with its counted repeats written out")
REGEX_TIME = Limit(1, "second", "Matching one regex check against one output")
MATH_TIME = Limit(10, "seconds", "Comparing one output with the answer of a math check")
CODE_TIME = Limit(5, "seconds", "Running one output's code with its tests")
CODE_MEMORY = Limit(1024 * MIB, "bytes", "The memory of an output's code")
CODE_THREADS = Limit(64, "threads", "The threads of an output's code")
CODE_DISK = Limit(16 * MIB, "bytes", "What an output's code writes or prints")
CODE_FILES = Limit(256, "files", "The files that an output's code makes")
IMAGE_SIDE = Limit(8_000, "pixels", "The width or height of an exported chart")
CHAIN = Limit(64, "stages", "A sampler chain, before its selector")
BRANCHES = Limit(4096, "branches", "The branches that a method holds at once")
METHOD_WAITS = Limit(512, "passes", "A method's forward passes one after another, for each of `max_tokens`")
METHOD_COLUMNS = Limit(64, "columns", "The numbers that a method records for one trial")
METHOD_DATA = Limit(4 * MIB, "characters", "What a method notes for one trial, and what it keeps")
CHECKPOINT_HEADER = Limit(100_000_000, "bytes", "The header of a safetensors file")
# The float64 reference and a fused input make a case need about 50 bytes for each element.
ROPE_CASE = Limit(1 << 26, "elements", "The tensor in one case of the RoPE benchmark")
