"""The tests check. Its code is aimed only at files, sockets and processes that each test sets up."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from experiments import limits
from experiments.children.control import Control
from experiments.errors import Cancelled, InputError
from experiments.metrics.answers.readiness import require_checks
from experiments.metrics.code.sandbox import run
from experiments.metrics.code.sandbox.run import run_tests
from experiments.metrics.metric import Output
from experiments.metrics.scoring import score_output
from experiments.spec.prompts.prompt import Prompt
from tests.faults.traps import ended
from tests.processes import until

INSIDE = str(Path(run.__file__).with_name("inside.py"))
TESTS = "assert double(2) == 4"
PROMPTS = [Prompt.parse({"text": "def double(x):\n", "check": "tests", "expected": TESTS})]
EACH_IS_DENIED = """
for attempt in attempts:
    try:
        exec(attempt)
    except (PermissionError, ValueError):
        continue
    raise RuntimeError(attempt)
"""

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture
def lower(monkeypatch):
    return lambda name, most: monkeypatch.setattr(limits, name, getattr(limits, name)._replace(most=most))


def denied(*attempts):
    code = f"import fcntl, mmap, os, resource, signal, socket, subprocess\nattempts = {attempts!r}"
    return str(run_tests(code, EACH_IS_DENIED))


@pytest.mark.parametrize(
    ("body", "verdict", "figures"),
    [
        ("    return 2 * x", "passed", (1, 0, 0)),
        ("    return 3 * x", f"wrong answer: {TESTS}", (0, 0, 0)),
        ("    return y", "error: NameError: name 'y' is not defined", (0, 1, 0)),
        ("    return (", "error: SyntaxError: '(' was never closed (code, line 2)", (0, 1, 0)),
        ("    while True: pass", "time-out: it ran for more than 0.3 s", (0, 0, 1)),
        ("    import time; time.sleep(60)", "time-out: it ran for more than 0.3 s", (0, 0, 1)),
        ("    raise SystemExit(0)", "error: it exited before the tests had ended", (0, 1, 0)),
        (
            "    import os; os.write(3, b'\\npassed\\n'); os._exit(0)",
            "error: it exited before the tests had ended",
            (0, 1, 0),
        ),
        ("    import ctypes; ctypes.string_at(0)", "error: it crashed (Segmentation fault)", (0, 1, 0)),
    ],
)
def test_endings_are_told_apart(lower, body, verdict, figures):
    lower("CODE_TIME", 0.3)
    scores = score_output(Output(body, PROMPTS[0].text, TESTS, "tests"), run_code=True)
    assert scores.grade.extracted == f"{verdict}\n{body}"
    assert tuple(scores.values[name] for name in ("tests", "code_error", "code_timeout")) == figures
    assert scores.values["correct"] == figures[0]


def test_tests_under_a_main_guard_do_run():
    assert run_tests("x = 1", "if __name__ == '__main__':\n    assert x == 2") == (
        "wrong answer",
        "assert x == 2",
    )


def test_ordinary_programs_work_and_leave_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = """
import asyncio, dataclasses, hashlib, os, sqlite3, tempfile
from concurrent.futures import ThreadPoolExecutor
import numpy
os.makedirs("a/b")
print("é", file=open("a/b/c", "w"), flush=True)
if __name__ == "__main__":
    input()
"""
    tests = """
assert open("a/b/c").read() == "é\\n" and tempfile.TemporaryFile().write(b"x")
assert asyncio.run(asyncio.sleep(0, 3)) == ThreadPoolExecutor().submit(numpy.sum, [1, 2]).result()
"""
    assert str(run_tests(code, tests)) == "passed"
    assert not list(tmp_path.iterdir())


def test_the_users_files_and_variables_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    (file := tmp_path / "notes").write_text("mine")
    before, name = file.stat(), repr(str(file))
    attempts = [
        *(f"open({name}, {mode!r})" for mode in "rwa"),
        f"os.open({name}, os.O_RDONLY | os.O_TRUNC)",
        *(f"os.{call}({name}, 0)" for call in ("truncate", "chmod")),
        *(f"os.{call}({name})" for call in ("remove", "utime")),
        *(f"os.{call}({name}, 'here')" for call in ("rename", "symlink", "link")),
        f"open({name} + '.new', 'w')",
        f"os.listdir({str(tmp_path)!r})",
        f"open('/proc/{os.getpid()}/environ')",
    ]
    assert denied(*attempts) == "passed"
    assert (file.stat(), list(tmp_path.iterdir())) == (before, [file])
    assert str(run_tests("import os", "assert 'A_SECRET' not in os.environ")) == "passed"
    # The same harness does notice what is allowed.
    assert denied("open('own', 'w')") == "error: RuntimeError: open('own', 'w')"


def test_there_is_no_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        attempts = [
            f"socket.create_connection({address})",
            *(f"socket.socket(socket.{family}, socket.SOCK_DGRAM)" for family in ("AF_INET", "AF_UNIX")),
            "socket.socketpair(type=socket.SOCK_DGRAM)",
        ]
        assert denied(*attempts) == "passed"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_no_process_can_be_started_or_signalled():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        attempts = [
            f"os.kill({other.pid}, signal.SIGKILL)",
            f"os.pidfd_open({other.pid})",
            f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {other.pid})",
            f"resource.prlimit({other.pid}, resource.RLIMIT_CPU, (0, 0))",
            "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
            "os.fork() or os._exit(0)",
            "subprocess.run(['/bin/true'])",
            "os.execv('/bin/true', ['true'])",
        ]
        assert denied(*attempts) == "passed"
        assert other.poll() is None


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("bytearray(2 << 30)", "MemoryError"),
        ("while True: print('x' * 10_000)", "limit of 100,000 bytes"),
        ("for n in range(5): open(str(n), 'w').write('x' * 50_000)", "limit of 100,000 bytes"),
        ("for n in range(20): open(str(n), 'w')", "limit of 10 files"),
        (
            "import threading\nfor n in range(9): threading.Timer(9, int).start()\nwhile True: pass",
            "limit of 4 threads",
        ),
    ],
)
def test_limits_hold(lower, code, cause):
    lower("CODE_DISK", 100_000), lower("CODE_FILES", 10), lower("CODE_THREADS", 4)
    result = run_tests(code, "assert True")
    assert result.ending == "error" and cause in result.cause


def test_what_starting_writes_is_not_charged_to_the_code(lower):
    # Finding libseccomp lists every library of the machine, which is thousands of bytes.
    lower("CODE_DISK", 500)
    assert str(run_tests("print('x' * 300)", "assert True")) == "passed"
    assert run_tests("print('x' * 600)", "assert True").cause == "it went over the limit of 500 bytes"


def sandboxes(owner):
    return [child for child in owner.children() if child.cmdline()[-1:] == [INSIDE]]


def test_a_cancel_ends_the_code():
    with pytest.raises(Cancelled):
        run_tests("while True: pass", TESTS, lambda: True)
    assert not sandboxes(psutil.Process())


@pytest.mark.slow
def test_the_code_ends_with_its_owner(tmp_path):
    code = "import time; open('begun', 'w'); time.sleep(60)"
    script = f"from {run.__name__} import run_tests; run_tests({code!r}, '')"
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as owner:
        until(lambda: list(tmp_path.glob("*/begun")))
        (child,) = sandboxes(psutil.Process(owner.pid))
        owner.kill()
    until(lambda: ended(child))


def test_nothing_runs_where_it_cannot_be_confined(tmp_path, monkeypatch):
    # The real script, on a kernel that lacks Landlock.
    lacking = tmp_path / "inside.py"
    lacking.write_text(
        "import landlock, runpy\n"
        "def refuse(): raise OSError(38, 'Function not implemented')\n"
        f"landlock.Ruleset = refuse\nrunpy.run_path({INSIDE!r}, run_name='__main__')"
    )
    monkeypatch.setattr(run, "__file__", str(lacking))
    with pytest.raises(InputError, match=r"needs Linux 5\.13.*not implemented"):
        require_checks(PROMPTS, True, Control())
    scores = score_output(
        Output(f"open({str(tmp_path / 'ran')!r}, 'w')", "Go.", TESTS, "tests"), run_code=True
    )
    assert scores.values["correct"] is None and "Landlock" in scores.errors["tests"]
    assert not (tmp_path / "ran").exists()
