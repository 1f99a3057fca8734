"""libllama's quantiser."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import llama_cpp

from experiments.engine import library
from experiments.engine.files.store import Progress


def quantize(source: Path, target: Path, file_type: int, message: str, progress: Progress) -> None:
    library.start()
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = file_type
    library.forget_complaints()
    # The call has no progress callback, so it runs in a thread while this one watches the file grow.
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(
            llama_cpp.llama_model_quantize, os.fsencode(source), os.fsencode(target), ctypes.byref(params)
        )
        while wait([call], timeout=0.5).not_done:
            written_bytes = target.stat().st_size if target.exists() else 0
            progress(f"{message}: {written_bytes / 1e6:,.0f} MB written", None)
    if call.result() != 0:
        raise OSError(f"llama.cpp's quantiser: {library.complaint()}")
