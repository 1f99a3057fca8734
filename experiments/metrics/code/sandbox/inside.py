"""The script that confines its own process and then runs an output's code. It imports nothing of ours.

Standard input has the request. Standard output gets a line once it is confined, with the bytes that starting
has written, and one with the result.
"""

import contextlib
import ctypes
import errno
import json
import mmap
import os
import random
import resource
import signal
import site
import sys
import sysconfig
import types
from typing import Any

_PR_SET_PDEATHSIG, _CLONE_THREAD, _AF_UNIX, _SOCK_STREAM = 1, 0x10000, 1, 1
_SYSTEM = "/usr/lib /usr/lib64 /lib /lib64 /usr/local/lib /usr/share/zoneinfo /etc/ld.so.cache /dev/urandom"
# All else fails: sockets, new processes and programs, signals, tracing, mounts, links, and changes to
# a file's mode, owner, times or attributes, which Landlock does not cover.
_CALLS = """
read readv pread64 write writev pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2 ftruncate fsync
fdatasync stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents64
getcwd chdir fchdir rmdir unlink unlinkat rename renameat renameat2 brk munmap mremap mprotect futex
set_robust_list rseq rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack
restart_syscall pause alarm setitimer getitimer nanosleep clock_nanosleep clock_gettime clock_getres
gettimeofday time times getrusage getpid gettid getppid getuid geteuid getgid getegid getrandom getrlimit
uname sysinfo sched_yield sched_getaffinity poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait
epoll_pwait getsockname sendto recvfrom exit exit_group
"""


def _confine_files() -> None:
    from landlock import FSAccess, Ruleset

    # The library takes any error number that is left over for a failure of its own.
    ctypes.set_errno(0)
    rules = Ruleset()
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    libraries += [os.path.join(sys.base_prefix, "lib"), site.getusersitepackages(), *_SYSTEM.split()]
    for path in filter(os.path.exists, libraries):
        rules.allow(path, rules=FSAccess.READ_FILE | (FSAccess.READ_DIR if os.path.isdir(path) else 0))
    rules.allow(os.devnull, rules=FSAccess.READ_FILE | FSAccess.WRITE_FILE)
    rules.allow(".")
    rules.apply()


def _confine_calls(seccomp: Any) -> None:
    import fcntl

    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))

    def allow(name: str, *conditions: Any, action: int = seccomp.ALLOW) -> None:
        # Each architecture lacks some of them.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            calls.add_rule(action, name, *conditions)

    def equal(position: int, value: int) -> Any:
        return seccomp.Arg(position, seccomp.EQ, value)

    def bits(position: int, mask: int, value: int) -> Any:
        return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)

    for name in _CALLS.split():
        allow(name)
    for name, flags in (("open", 1), ("openat", 2)):
        # Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
        allow(name, bits(flags, os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            allow(name, bits(flags, os.O_ACCMODE, mode))
    # So that its owner can always look into a folder, and remove it.
    allow("mkdir", bits(1, 0o700, 0o700))
    allow("mkdirat", bits(2, 0o700, 0o700))
    # Writes through a shared mapping of a file would not be counted.
    allow("mmap", bits(3, mmap.MAP_SHARED, 0))
    allow("mmap", bits(3, mmap.MAP_ANONYMOUS, mmap.MAP_ANONYMOUS))
    allow("madvise", equal(2, mmap.MADV_DONTNEED))
    # Not F_SETOWN, which aims a signal.
    for command in (
        fcntl.F_DUPFD,
        fcntl.F_DUPFD_CLOEXEC,
        fcntl.F_GETFD,
        fcntl.F_SETFD,
        fcntl.F_GETFL,
        fcntl.F_SETFL,
    ):
        allow("fcntl", equal(1, command))
    for request in (0x5421, 0x5450, 0x5451):  # FIONBIO, FIONCLEX, FIOCLEX
        allow("ioctl", equal(1, request))
    for name in ("kill", "tgkill"):
        allow(name, equal(0, os.getpid()))
    allow("prlimit64", equal(0, 0), equal(2, 0))
    # For asyncio. A connected stream cannot be pointed anywhere else.
    allow("socketpair", equal(0, _AF_UNIX), bits(1, 0xF, _SOCK_STREAM))
    allow("clone", bits(0, _CLONE_THREAD, _CLONE_THREAD))
    # Its flags are out of a filter's sight. This answer makes the C library use clone.
    allow("clone3", action=seccomp.ERRNO(errno.ENOSYS))
    calls.load()


def _confine(request: dict[str, Any]) -> int:
    """Returns the bytes written so far, which are not the code's."""
    # It starts a program to find its library, and the kernel adds that program's output to our count.
    import pyseccomp

    with open("/proc/self/io") as counters:
        written = int(dict(line.split(":") for line in counters)["wchar"])
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != request["owner"]:
        os._exit(1)
    os.umask(0o077)
    for limit, most in (
        (resource.RLIMIT_AS, request["memory"]),
        (resource.RLIMIT_FSIZE, request["disk"]),
        (resource.RLIMIT_CPU, request["cpu_s"]),
        (resource.RLIMIT_NOFILE, 64),
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (most if ceiling == resource.RLIM_INFINITY else min(most, ceiling),) * 2)
    _confine_files()
    _confine_calls(pyseccomp)
    return written


def _call(test: Any) -> None:
    """Run a test function or class as pytest or unittest would, and let its first failure through."""
    import inspect

    if isinstance(test, type) and hasattr(test, "debug"):
        import unittest

        suite = unittest.defaultTestLoader.loadTestsFromTestCase(test)
        suite.run(result := unittest.TestResult())
        for error, failed in ((AssertionError, result.failures), (RuntimeError, result.errors)):
            for _, trace in failed:
                raise error(trace.strip().rpartition("Error: ")[2])
    elif isinstance(test, type):
        for name in [name for name in dir(test) if name.startswith("test")]:
            method = getattr(instance := test(), name)
            if setup := getattr(instance, "setup_method", None):
                setup(*[method][: len(inspect.signature(setup).parameters)])
            _call(method)
    else:
        for arguments in _cases(getattr(test, "pytestmark", [])):
            if inspect.iscoroutine(called := test(**arguments)):
                import asyncio

                asyncio.run(called)


def _cases(marks: list[Any]) -> list[dict[str, Any]]:
    cases: list[dict[str, Any]] = [{}]
    for mark in marks:
        if mark.name in ("skip", "xfail") or (mark.name == "skipif" and mark.args[0]):
            return []
        if mark.name == "parametrize":
            names, rows = mark.args
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            rows = [row.values if hasattr(row, "marks") else row if len(names) > 1 else [row] for row in rows]
            cases = [case | dict(zip(names, row, strict=True)) for case in cases for row in rows]
    return cases


def _run(code: str, tests: str, uncalled: list[str]) -> tuple[str, str]:
    # Not __main__, so that a demonstration under the usual guard stays unrun.
    module = sys.modules["solution"] = types.ModuleType("solution")
    try:
        # The tests first, so that the code cannot change how they are compiled or run.
        run, compiled = (
            exec,
            [compile(source, name, "exec") for name, source in (("tests", tests), ("code", code))],
        )
        random.seed(0)
        run(compiled[1], vars(module))
        random.seed(0)
        # Or tests under that guard would pass anything.
        module.__name__ = "__main__"
        run(compiled[0], vars(module))
        for name in uncalled:
            _call(getattr(module, name))
    except SystemExit:
        return "error", "it exited before the tests had ended"
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        message = ""
        with contextlib.suppress(Exception):
            message = str(error)
        # Failed is what pytest.raises raises.
        failed = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
        if failed and trace and trace.tb_frame.f_code.co_filename != "code":
            where = trace.tb_frame.f_code.co_filename
            return "wrong answer", tests.split("\n")[trace.tb_lineno - 1] if where == "tests" else message
        return "error", f"{type(error).__name__}: {message}".removesuffix(": ")
    return "passed", ""


def _main() -> None:
    request, report = json.load(sys.stdin), os.dup(1)
    try:
        written = _confine(request)
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    write, leave = os.write, os._exit
    write(report, b"confined %d\n" % written)
    ending, cause = _run(request["code"], request["tests"], request["uncalled"])
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    write(report, f"\n{request['token']}\t{ending}\t{' '.join(cause[:300].split())}".encode(errors="replace"))
    leave(0)


if __name__ == "__main__":
    _main()
