"""A confined process as its owner sees it: starting it, holding it to the limits, and reading its result."""

import json
import math
import os
import secrets
import select
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from experiments import limits
from experiments.errors import Cancelled, TrialError
from experiments.metrics.code.defined_tests import uncalled_tests

_POLL_S = 0.02
_POLLS_TO_START = 3_000
_POLLS_BETWEEN_CANCELS = 10
_REPORT_BYTES = 1 << 16
_NEEDS = "run_code needs Linux 5.13 or later with Landlock, and libseccomp"


class Result(NamedTuple):
    ending: str
    """passed, wrong answer, error or time-out."""
    cause: str = ""

    def __str__(self) -> str:
        return f"{self.ending}: {self.cause}" if self.cause else self.ending


def run_tests(code: str, tests: str, cancelled: Callable[[], bool] = lambda: False) -> Result:
    """Raises TrialError, having run nothing, where the code cannot be confined."""
    if sys.platform != "linux":
        raise TrialError(f"{_NEEDS}: generated code cannot be confined on this system")
    # Only the end of the tests gives this back, so that neither exiting nor printing is a pass.
    token = secrets.token_hex(16)
    request = {
        "code": code,
        "tests": tests,
        "uncalled": uncalled_tests(tests),
        "token": token,
        "owner": os.getpid(),
        "memory": limits.CODE_MEMORY.most,
        "disk": limits.CODE_DISK.most,
        # In case this process is suspended, and cannot keep the time.
        "cpu_s": math.ceil(limits.CODE_TIME.most) + 2,
    }
    with _scratch() as folder, _started(json.dumps(request).encode(), folder) as process:
        assert process.stdout is not None
        written = _await_confinement(process.stdout, cancelled)
        report, stopped = _watch(process, process.stdout, folder, written, cancelled)
    if stopped:
        return stopped
    if f"{token}\t" in report:
        return Result(*report.rpartition(f"{token}\t")[2].split("\t", 1))
    if process.returncode == -signal.SIGKILL:
        return Result("error", "it was killed (SIGKILL)")
    if process.returncode < 0:
        return Result("error", f"it crashed ({signal.strsignal(-process.returncode)})")
    return Result("error", "it exited before the tests had ended")


@contextmanager
def _scratch() -> Iterator[str]:
    folder = tempfile.mkdtemp(prefix="workbench-code-")
    try:
        yield folder
    finally:
        try:
            os.rmdir(folder)
        except OSError:
            # shutil.rmtree recurses, and folders can be nested past Python's limit.
            subprocess.run(["rm", "-rf", "--", folder], check=False)


@contextmanager
def _started(request: bytes, folder: str) -> Iterator[subprocess.Popen[bytes]]:
    # None of the user's variables, which may hold secrets.
    environment = {
        "HOME": folder,
        "TMPDIR": folder,
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "1",
    } | {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    with tempfile.TemporaryFile() as given:
        given.write(request)
        given.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-B", str(Path(__file__).with_name("inside.py"))],
            bufsize=0,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def _await_confinement(pipe: IO[bytes], cancelled: Callable[[], bool]) -> int:
    """Returns the bytes that it wrote in starting."""
    said = b""
    for _ in range(_POLLS_TO_START // _POLLS_BETWEEN_CANCELS):
        while select.select([pipe], [], [], _POLL_S * _POLLS_BETWEEN_CANCELS)[0]:
            if (line := pipe.readline()).startswith(b"confined "):
                return int(line.split()[1])
            if not line:
                raise TrialError(f"{_NEEDS}: {said.decode(errors='replace').strip()}")
            said = line
        if cancelled():
            raise Cancelled
    raise TrialError("the sandbox did not start")


def _watch(
    process: subprocess.Popen[bytes],
    pipe: IO[bytes],
    folder: str,
    written: int,
    cancelled: Callable[[], bool],
) -> tuple[str, Result | None]:
    """The end of what it reported, and why it had to be stopped.

    Its time is what it computes and what it sleeps, so that a busy machine fails no answer.
    """
    watched, report, pipes = psutil.Process(process.pid), b"", [pipe]
    started_s, asleep_s, polls = sum(watched.cpu_times()[:2]), 0.0, 0
    while True:
        if select.select(pipes, [], [], _POLL_S)[0]:
            report = (report + (more := pipe.read(_REPORT_BYTES)))[-_REPORT_BYTES:]
            if not more:
                pipes = []
                select.select([], [], [], _POLL_S / 10)
        elif watched.status() != psutil.STATUS_RUNNING:
            asleep_s += _POLL_S
        if sum(watched.cpu_times()[:2]) - started_s + asleep_s > limits.CODE_TIME.most:
            return "", Result("time-out", f"it ran for more than {limits.CODE_TIME.most:g} s")
        if limit := _exceeded(watched, folder, written):
            return "", Result("error", f"it went over the limit of {limit.most:,} {limit.unit}")
        if not pipes and process.poll() is not None:
            return report.decode(errors="replace"), None
        if (polls := polls + 1) % _POLLS_BETWEEN_CANCELS == 0 and cancelled():
            raise Cancelled


def _exceeded(watched: psutil.Process, folder: str, written: int) -> limits.Limit | None:
    if watched.num_threads() > limits.CODE_THREADS.most:
        return limits.CODE_THREADS
    # Only root may read the counters of a process that is ending.
    with suppress(psutil.AccessDenied, psutil.NoSuchProcess):
        if watched.io_counters().write_chars - written > limits.CODE_DISK.most:
            return limits.CODE_DISK
    files = 0
    for _, folders, names in os.walk(folder):
        if (files := files + len(folders) + len(names)) > limits.CODE_FILES.most:
            return limits.CODE_FILES
    return None
