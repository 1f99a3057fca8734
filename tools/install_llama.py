"""Gives this interpreter a llama-cpp-python: a prebuilt wheel if one fits and loads, and otherwise a compile.

    CMAKE_ARGS, BUILD=native    always compile, in place of any other build
    WHEEL_INDEX                 where to look for the wheel; empty for nowhere

The package's own dependencies must be installed already.
"""

import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

PACKAGE = "llama-cpp-python"
INDEX = "https://abetlen.github.io/llama-cpp-python/whl/cpu"
ANSWER_S = 10
# What ggml assumes of an x86-64 CPU when it is built for others' machines.
X86_FLAGS = ("sse4_2", "avx", "avx2", "bmi2", "f16c", "fma")
CPU_INFO = Path("/proc/cpuinfo")
RECEIPT = Path(sys.prefix) / "llama-build.sha256"
_PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")


class NoWheel(Exception):
    """Says why."""


def pinned_version() -> str:
    requirements = (Path(__file__).parents[1] / "requirements.txt").read_text(encoding="utf-8")
    return re.findall(rf"^{PACKAGE}==(\S+)", requirements, re.MULTILINE)[0]


def check_cpu() -> None:
    """A wheel that needs more may load, and then die at its first matrix product."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return
    if not CPU_INFO.exists():
        raise NoWheel("it needs AVX2, and this system does not list the CPU's features")
    offered = CPU_INFO.read_text().split()
    if lacking := [flag for flag in X86_FLAGS if flag not in offered]:
        raise NoWheel(f"this CPU lacks {', '.join(lacking)}")


def download(index: str, version: str, folder: Path) -> Path:
    """pip picks the wheel by the platform's tags, and checks the hash that the index gives."""
    page = f"{index.rstrip('/')}/{PACKAGE}/"
    source = [
        "--no-index",
        "--find-links",
        page,
        "--only-binary",
        ":all:",
        "--no-cache-dir",
        "--retries",
        "0",
    ]
    # pip's own timeout starts again for each of a host's addresses, and does not cover the name's look-up.
    try:
        listing = _run(*_PIP, "-vv", "index", "versions", PACKAGE, *source, timeout=ANSWER_S)
    except subprocess.TimeoutExpired:
        raise NoWheel(f"{index} did not answer in {ANSWER_S} seconds") from None
    if failure := re.search(rf"Could not fetch URL {re.escape(page)}: (.*) - skipping", listing.stdout):
        # The system's own words come last, inside the text of several exceptions.
        cause = failure[1].rpartition(": ")[2].rstrip("')") if "Caused by" in failure[1] else failure[1]
        raise NoWheel(f"{index} cannot be read ({cause})")
    if version not in re.split(r"[\s,]+", listing.stdout.partition("Available versions:")[2]):
        raise NoWheel(f"{index} has no wheel of {version} for {platform.system()} on {platform.machine()}")
    print(f"Downloading {PACKAGE} {version} from {index}", flush=True)
    wanted = f"{PACKAGE}=={version}", "--no-deps", "--timeout", "30", "--dest", str(folder)
    if (done := _run(*_PIP, "download", *wanted, *source)).returncode:
        raise NoWheel(f"its download failed ({_cause(done)})")
    return next(folder.glob("*.whl"))


def check_loads(wheel: Path, folder: Path) -> None:
    """Before it is installed, so that an interrupted run leaves no unchecked build behind."""
    # zipfile has many kinds of error for a damaged archive, and the child's exit status covers them all.
    if (done := _run(sys.executable, "-m", "zipfile", "--extract", str(wheel), str(folder))).returncode:
        raise NoWheel(f"{wheel.name} is corrupt ({_cause(done)})")
    script = "import sys; sys.path.insert(0, sys.argv[1]); import llama_cpp; llama_cpp.llama_backend_init()"
    if (done := _run(sys.executable, "-P", "-c", script, str(folder))).returncode:
        raise NoWheel(f"{wheel.name} does not load here ({_cause(done)})")


def install_wheel(index: str, version: str) -> None:
    if not index:
        raise NoWheel("WHEEL_INDEX is empty")
    check_cpu()
    with tempfile.TemporaryDirectory() as scratch:
        wheel = download(index, version, Path(scratch))
        check_loads(wheel, Path(scratch) / "unpacked")
        if not pip_install([str(wheel)]):
            raise NoWheel(f"pip could not install {wheel.name}")


def compile_source(version: str, cmake_args: str, *options: str) -> None:
    print("Compiling llama.cpp, which takes 5 to 10 minutes on 2 cores.", flush=True)
    # The multimodal library is unused, and leaving it out shortens the compile.
    variables = {"CMAKE_ARGS": f"-DLLAVA_BUILD=OFF {cmake_args}".strip()}
    if not pip_install([f"{PACKAGE}=={version}", *options], variables):
        sys.exit(f"{PACKAGE} was not installed. A compile needs a C++ compiler: see docs/install.md")


def pip_install(arguments: list[str], variables: Mapping[str, str] | None = None) -> bool:
    command = [*_PIP, "install", "--no-deps", "--force-reinstall", *arguments]
    return subprocess.run(command, env={**os.environ, **(variables or {})}).returncode == 0


def installed(version: str) -> str | None:
    """The list of its files and their hashes, if that version is installed."""
    found = next(iter(metadata.distributions(name=PACKAGE)), None)
    return (found.read_text("RECORD") or "") if found and found.version == version else None


def main(variables: Mapping[str, str]) -> None:
    version, cmake_args = pinned_version(), variables.get("CMAKE_ARGS", "").strip()
    if (build := variables.get("BUILD", "")) not in ("", "native"):
        sys.exit(f"BUILD is native or empty, got {build!r}")

    def receipt() -> str:
        return hashlib.sha256(f"{cmake_args}\n{installed(version)}".encode()).hexdigest()

    if cmake_args or build:
        if not RECEIPT.exists() or RECEIPT.read_text() != receipt():
            # pip's cache would hand back an earlier compile, whatever its flags or CPU.
            compile_source(version, cmake_args, "--no-cache-dir", "--no-binary", PACKAGE)
            RECEIPT.write_text(receipt())
    elif installed(version) is None:
        try:
            install_wheel(variables.get("WHEEL_INDEX", INDEX), version)
        except NoWheel as why:
            print(f"No prebuilt {PACKAGE}: {why}.", flush=True)
            compile_source(version, "")


def _run(*command: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)


def _cause(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stderr.strip().splitlines()
    errors = [line for line in lines if line.startswith("ERROR")]
    return errors[0] if errors else lines[-1] if lines else f"it ended with status {done.returncode}"


if __name__ == "__main__":
    main(os.environ)
