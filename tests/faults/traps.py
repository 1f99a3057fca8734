"""A plug-in that brings a real process down at a chosen moment. While no trap is set, it changes nothing."""

import psutil

from tests.processes import until

PLUGIN = """
import ctypes, os, pathlib, signal
import workbench

FOLDER = pathlib.Path({folder!r})

class Trap(workbench.Sampler):
    def apply(self, candidates, step):
        # Past the few steps of a warm-up.
        if len(step.tokens(include_prompt=False)) == 6 and (FOLDER / "trial").exists():
            if b"TRAP" in bytes(token for token in step.tokens() if token < 256):
                action = (FOLDER / "trial").read_text()
                (FOLDER / "trial").unlink()
                (FOLDER / "pid").write_text(str(os.getpid()))
                exec(action)
        return candidates

if (FOLDER / "commit").exists():
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "before_cursor_execute")
    def die_mid_write(connection, cursor, statement, *_):
        if statement.startswith("UPDATE experiments SET total") and (FOLDER / "commit").exists():
            done = cursor.execute("SELECT count(*) FROM trials WHERE status = 'ok'").fetchone()[0]
            if done > int((FOLDER / "commit").read_text()):
                (FOLDER / "commit").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
"""

KILL = "os.kill(os.getpid(), signal.SIGKILL)"
ABORT = "import llama_cpp; llama_cpp.llama_cpp._lib.ggml_abort(b'ggml.c', 1, b'GGML_ASSERT(sprung) failed')"
# With the GIL held, as in native code that never returns: no Python thread of the worker can act.
HANG = "ctypes.PyDLL(None).sleep(300)"


class Traps:
    def __init__(self, folder, home):
        self._folder = folder
        (home / "plugins").mkdir(parents=True, exist_ok=True)
        (home / "plugins" / "trap.py").write_text(PLUGIN.format(folder=str(folder)))

    def in_trial(self, action):
        """The worker runs this Python statement once, in the middle of the prompt TRAP."""
        (self._folder / "trial").write_text(action)

    def in_write(self, committed):
        """A process started from now on is killed inside the transaction that follows so many results."""
        (self._folder / "commit").write_text(str(committed))

    def caught(self):
        """The worker, once it is in the trap."""
        file = self._folder / "pid"
        return psutil.Process(int(until(lambda: file.exists() and file.read_text())))


def ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
