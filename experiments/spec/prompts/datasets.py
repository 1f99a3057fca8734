"""A file of a data set on the hub, written as the hub writes it: hf://datasets/OWNER/NAME@REVISION/PATH."""

import re
from pathlib import Path

from experiments import limits
from experiments.children.control import Listener
from experiments.errors import InputError, one_line

_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)@([0-9a-f]{40})/((?:\w[^/\\]*/)*\w[^/\\]*)", re.ASCII)
_TIMEOUT_S = 10


def is_on_hub(file: str) -> bool:
    return file.startswith("hf://")


def fetch(address: str, listener: Listener) -> Path:
    """The file in the hub's cache. Once it is there, no network is needed."""
    if not (found := _ADDRESS.fullmatch(address)):
        raise InputError(
            f"{address!r:.200}: a data set's file is written hf://datasets/OWNER/NAME@COMMIT/PATH, "
            "with all 40 digits of the commit"
        )
    # Late, since the import takes longer than reading most files.
    import huggingface_hub as hub
    from huggingface_hub.utils import httpx

    repo, commit, file = found.groups()
    try:
        cached = hub.try_to_load_from_cache(repo, file, revision=commit, repo_type="dataset")
        if isinstance(cached, str):
            return Path(cached)
        listener.progress(f"Downloading {file} from {repo}")
        url = hub.hf_hub_url(repo, file, repo_type="dataset", revision=commit)
        limits.INPUT_FILE.check(hub.get_hf_file_metadata(url, timeout=_TIMEOUT_S).size or 0, file)
        with hub.utils.disable_progress_bars():
            return Path(hub.hf_hub_download(repo, file, repo_type="dataset", revision=commit))
    # The native downloader, hf_xet, reports its failures as RuntimeError.
    except (httpx.HTTPError, OSError, ValueError, RuntimeError) as error:
        response = getattr(error, "response", None)
        cause = f"the hub answered {response.status_code}" if response is not None else one_line(error)[:200]
        raise InputError(
            f"cannot download {file} from the data set {repo} ({cause}); name a copy of it with `file`"
        ) from None
