"""Starting and stopping the server."""

import gc
import os
import socket
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, chdir, closing
from pathlib import Path

from experiments.errors import InputError, WorkbenchError
from experiments.history import store
from workbench.api import open_executor
from workbench.server.access import accounts, address
from workbench.server.access.admission import Admission
from workbench.server.access.admitting_queue import AdmittingQueue

LAST_ANSWERS_S = 1.0
"""How long API clients are given to hear that their jobs were interrupted."""

_FOLDER_VARIABLES = (
    "WORKBENCH_HOME", "WORKBENCH_CACHE", "WORKBENCH_MACHINE_LOCK", "HF_HOME", "HF_HUB_CACHE", "TMPDIR",
)  # fmt: skip


def serve(
    host: str,
    port: int | None,
    scheduler: str | None,
    models: Sequence[Path],
    login_file: Path | None,
    session_s: float,
    allow_code: bool,
) -> None:
    """Until Ctrl-C. All that can be refused is refused before Gradio, which is slow to load, is imported."""
    logins = accounts.read_logins(login_file)
    if not logins and not address.is_loopback(host):
        raise InputError(
            f"--host {host!r} reaches beyond this machine, which needs a login: "
            f"set {accounts.VARIABLE} to name:password, or give --login-file"
        )
    db = store.database()
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="workbench-server-", ignore_cleanup_errors=True)
        transfers = Path(stack.enter_context(scratch)).resolve()
        admission = Admission(db, models if models or logins else None, transfers, allow_code)
        listener = stack.enter_context(address.listen(host, port))
        if admission.shared:
            stack.enter_context(_in_an_empty_folder(transfers / "empty"))
        queue = AdmittingQueue(db, open_executor(scheduler, admission.admit), admission)
        stack.enter_context(closing(queue))
        _run(listener, queue, admission, transfers / "files", logins, session_s)


def _in_an_empty_folder(folder: Path) -> chdir:
    """A local path wins over a hub id of the same spelling. Here no hub id is one, and none can be probed."""
    for name in _FOLDER_VARIABLES:
        if value := os.environ.get(name):
            os.environ[name] = os.path.abspath(os.path.expanduser(value))
    folder.mkdir()
    return chdir(folder)


def _run(
    listener: socket.socket,
    queue: AdmittingQueue,
    admission: Admission,
    files: Path,
    logins: Sequence[str],
    session_s: float,
) -> None:
    # Gradio's usual folder is shared by all its apps, and it serves whatever lies there.
    os.environ |= {"GRADIO_TEMP_DIR": str(files), "GRADIO_ANALYTICS_ENABLED": "False"}
    # Loading makes many objects that all stay, so looking for garbage among them is lost time, now and later.
    gc.disable()
    import uvicorn

    from workbench.server import application
    from workbench.server.openai.routes import OpenAIRoutes

    openai = OpenAIRoutes(queue, admission)
    app = application.build(queue, openai, files, logins, listener.getsockname()[1], session_s)
    gc.freeze()
    gc.enable()

    # Without a login a client is known by its address, which no header may then replace.
    config = uvicorn.Config(app, log_level="warning", lifespan="on", ws="none", proxy_headers=bool(logins))
    server = uvicorn.Server(config)
    # It simply ends with the process. Asked to stop, it would wait for every open page to be closed.
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.02)
        if server.started:
            print(f"Decoding Workbench is at {address.url_of(listener)} (Ctrl-C stops it)", flush=True)
        thread.join()
        raise WorkbenchError("the web server stopped by itself")
    finally:
        queue.close()
        give_up = time.monotonic() + LAST_ANSWERS_S
        while openai.open_calls and time.monotonic() < give_up:
            time.sleep(0.02)
