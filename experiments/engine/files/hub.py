"""One revision of a repository on the model hub."""

import functools
import re
from pathlib import Path
from typing import Any

from experiments.engine.files.store import Progress, recall, remember
from experiments.errors import InputError, one_line, suggestion

_COMMIT = re.compile(r"[0-9a-f]{40}")
_LISTING_TIMEOUT_S = 10


class Repository:
    """A branch or tag stays at the commit where it was first seen, so a cached model needs no network.

    huggingface_hub is imported late: that alone takes longer than finding a cached model.
    """

    def __init__(self, name: str, revision: str | None, progress: Progress) -> None:
        self.name = name
        self._revision = revision or "main"
        self._progress = progress
        self._files: list[str] | None = None
        self.commit: str = self._revision
        if not _COMMIT.fullmatch(self._revision):
            key = f"{name}@{self._revision}"
            self.commit = str(recall("commits", key).get("commit"))
            if not _COMMIT.fullmatch(self.commit):
                self.commit, self._files = self._list(self._revision)
                remember("commits", key, {"commit": self.commit})

    @property
    def files(self) -> list[str]:
        if self._files is None:
            self._files = recall("listings", f"{self.name}@{self.commit}").get("files")
        if self._files is None:
            self._files = self._list(self.commit)[1]
        return self._files

    def fetch(self, file: str) -> Path:
        """The path of a file in the hub's cache, after downloading it if need be."""
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self.commit)
        if isinstance(cached, str):
            return Path(cached)
        if file not in self.files:
            alike = [name for name in self.files if Path(name).suffix == Path(file).suffix]
            raise InputError(f"{self.name} has no file {file!r}: {suggestion(file, alike)}")
        message = f"Downloading {file} from {self.name}"
        self._progress(message, 0.0)
        try:
            path = huggingface_hub.hf_hub_download(
                self.name, file, revision=self.commit, tqdm_class=_reporting_bar(message, self._progress)
            )
        except _hub_errors() as error:
            raise InputError(f"cannot download {file} from {self.name}: {self._cause(error)}") from None
        return Path(path)

    def _list(self, revision: str) -> tuple[str, list[str]]:
        import huggingface_hub

        self._progress(f"Looking up {self.name}", None)
        try:
            info = huggingface_hub.HfApi().model_info(
                self.name, revision=revision, timeout=_LISTING_TIMEOUT_S
            )
        except _hub_errors() as error:
            if snapshot := self._snapshot(revision):
                return snapshot
            raise InputError(f"model {self.name!r} cannot be fetched: {self._cause(error)}") from None
        commit, files = str(info.sha), [sibling.rfilename for sibling in info.siblings or ()]
        if not _COMMIT.fullmatch(commit):
            raise InputError(f"model {self.name!r} cannot be fetched: the hub named no commit for it")
        remember("listings", f"{self.name}@{commit}", {"files": files})
        return commit, files

    def _snapshot(self, revision: str) -> tuple[str, list[str]] | None:
        """What another program has left in the hub's cache, for when the hub cannot be asked."""
        import huggingface_hub

        try:
            folder = Path(
                huggingface_hub.snapshot_download(self.name, revision=revision, local_files_only=True)
            )
        except _hub_errors():
            return None
        files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        # A checkpoint cached without its tokenizer's configuration would convert without its chat template.
        is_whole = "tokenizer_config.json" in files and any(file.endswith(".safetensors") for file in files)
        return (folder.name, files) if is_whole or any(file.endswith(".gguf") for file in files) else None

    def _cause(self, error: BaseException) -> str:
        from huggingface_hub import errors
        from huggingface_hub.utils import httpx

        if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
            error = error.__cause__
        match error:
            case errors.GatedRepoError():
                return "it is gated: accept its terms on the hub, and set HF_TOKEN"
            case errors.RevisionNotFoundError():
                return f"the hub has no revision {self._revision!r} of it"
            case errors.RepositoryNotFoundError() | errors.HFValidationError():
                return (
                    "there is no such folder here and no such model on the hub (a private one needs HF_TOKEN)"
                )
            case errors.HfHubHTTPError():
                return f"the hub answered {error.response.status_code} {error.response.reason_phrase}"
            case errors.OfflineModeIsEnabled():
                return "it is not cached, and HF_HUB_OFFLINE is set"
            case httpx.HTTPError():
                return f"the connection to the hub failed ({one_line(error)})"
        return one_line(error)


def _hub_errors() -> tuple[type[Exception], ...]:
    from huggingface_hub.utils import httpx

    # The native downloader, hf_xet, reports its failures as RuntimeError.
    return httpx.HTTPError, OSError, ValueError, RuntimeError


def _reporting_bar(message: str, progress: Progress) -> Any:
    """A tqdm class that draws nothing and reports to `progress`."""
    from huggingface_hub.utils import tqdm

    furthest = 0.0

    class Bar(tqdm):
        def update(self, n: float | None = 1) -> None:
            # The native downloader keeps two bars for a file, one a little behind the other.
            nonlocal furthest
            self.n += n
            furthest = max(furthest, min(self.n / self.total, 1.0) if self.total else 0.0)
            progress(message, furthest)

    return functools.partial(Bar, disable=True)
