"""One revision of a repository on the model hub."""

import difflib
import functools
import os
import re
from pathlib import Path
from typing import Any

from experiments.engine.files.gguf_parts import part_names
from experiments.engine.files.store import Progress, recall, remember, size_text
from experiments.engine.files.tags import fitting, model_files
from experiments.errors import InputError, one_line, suggestion

_COMMIT = re.compile(r"[0-9a-f]{40}")
_LISTING_TIMEOUT_S = 10


def holds_only_ggufs(files: list[str]) -> bool:
    """Many GGUF repositories also hold the checkpoint's config.json, so its weights decide."""
    return bool(model_files(files)) and not {"model.safetensors", "model.safetensors.index.json"} & set(files)


def remembered_files(name: str, revision: str | None) -> list[str]:
    """A repository's files, if it has been used on this machine. This makes no request."""
    commit = recall("commits", f"{name}@{revision or 'main'}").get("commit", revision)
    return list(recall("listings", f"{name}@{commit}").get("files", ()))


def _caches() -> list[str | None]:
    """The hub's own, and the one of the same layout that llama.cpp may have been given."""
    return [None, *filter(None, [os.environ.get("LLAMA_CACHE")])]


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

    def choose(self, tag: str | None) -> str:
        """The one GGUF model that a tag means."""
        found = fitting(self.files, tag)
        if len(found) == 1:
            return found[0]
        name = f"{self.name}:{tag}" if tag else self.name
        if not model_files(self.files):
            raise InputError(
                f"model {name!r}: {self.name} has no GGUF file. For a checkpoint, set quant instead"
            )
        fits = f"{len(found)} files" if found else "no file"
        raise InputError(f"model {name!r} fits {fits}. {self._offer()}")

    def _offer(self) -> str:
        import huggingface_hub

        trouble = ""
        try:
            info = huggingface_hub.HfApi().model_info(
                self.name, revision=self.commit, files_metadata=True, timeout=_LISTING_TIMEOUT_S
            )
            sizes = {sibling.rfilename: sibling.size for sibling in info.siblings or ()}
        except _hub_errors() as error:
            trouble = f". The list may be incomplete: {self._cause(error)}"
            sizes = {file: path.stat().st_size for file in self.files if (path := self.cached(file))}
        offered = []
        for file in model_files(self.files):
            size_bytes = sum(sizes.get(part) or 0 for part in part_names(file))
            offered.append(f"{file} ({size_text(size_bytes)})" if size_bytes else file)
        return f"Write {self.name}:FILE with one of these: {', '.join(offered)}{trouble}"

    def cached(self, file: str) -> Path | None:
        import huggingface_hub

        for cache in _caches():
            if isinstance(
                path := huggingface_hub.try_to_load_from_cache(self.name, file, cache, self.commit), str
            ):
                return Path(path)
        return None

    def fetch(self, file: str) -> Path:
        """The path of a file in the hub's cache, after downloading it if need be."""
        import huggingface_hub

        if cached := self.cached(file):
            return cached
        if file not in self.files:
            alike = [name for name in self.files if Path(name).suffix == Path(file).suffix]
            missing = f"{self.name} has no file {file!r}"
            if not model_files(alike):
                raise InputError(f"{missing}: {suggestion(file, alike)}")
            guesses = [f": did you mean {near!r}?" for near in difflib.get_close_matches(file, alike, 1)]
            raise InputError(f"{missing}{''.join(guesses) or '.'} {self._offer()}")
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
            for cache in _caches():
                if snapshot := self._snapshot(revision, cache):
                    return snapshot
            raise InputError(f"model {self.name!r} cannot be fetched: {self._cause(error)}") from None
        commit, files = str(info.sha), [sibling.rfilename for sibling in info.siblings or ()]
        if not _COMMIT.fullmatch(commit):
            raise InputError(f"model {self.name!r} cannot be fetched: the hub named no commit for it")
        remember("listings", f"{self.name}@{commit}", {"files": files})
        return commit, files

    def _snapshot(self, revision: str, cache: str | None) -> tuple[str, list[str]] | None:
        """What another program has left in the hub's cache, for when the hub cannot be asked."""
        import huggingface_hub

        try:
            folder = Path(
                huggingface_hub.snapshot_download(
                    self.name, revision=revision, cache_dir=cache, local_files_only=True
                )
            )
        except _hub_errors():
            return None
        files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        # A checkpoint cached without its tokenizer's configuration would convert without its chat template.
        is_whole = "tokenizer_config.json" in files and any(file.endswith(".safetensors") for file in files)
        return (
            (folder.name, files)
            if is_whole or any(file.endswith((".gguf", ".onnx")) for file in files)
            else None
        )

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
