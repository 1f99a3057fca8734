"""ggml's thread pool, which libllama exports and llama-cpp-python does not bind."""

import ctypes
import functools
import threading
import time
from contextlib import suppress
from ctypes import POINTER, c_bool, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

import psutil

from experiments.engine import ggml
from experiments.engine.symbols import Symbols
from experiments.errors import InputError, TrialError

_MAX_THREADS = 512
_TYPE_F32 = 0
_ALL_THREADS = -1
_OMP_PAUSE_SOFT = 1
_ROLL_CALL_BYTES = 1 << 16
_LONGEST_SPIN_S = 30


class _PoolParams(ctypes.Structure):
    _fields_ = (
        ("cpumask", c_bool * _MAX_THREADS),
        ("n_threads", c_int),
        ("prio", c_int),
        ("poll", c_uint32),
        ("strict_cpu", c_bool),
        ("paused", c_bool),
    )


class _ComputePlan(ctypes.Structure):
    _fields_ = (
        ("work_size", c_size_t),
        ("work_data", c_void_p),
        ("n_threads", c_int),
        ("threadpool", c_void_p),
        ("abort_callback", c_void_p),
        ("abort_callback_data", c_void_p),
        ("use_ref", c_bool),
    )


_Operation = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_int, c_void_p)
_lib = Symbols(
    {
        "ggml_map_custom1": (c_void_p, c_void_p, c_void_p, _Operation, c_int, c_void_p),
        "ggml_new_graph_custom": (c_void_p, c_void_p, c_size_t, c_bool),
        "ggml_graph_plan": (_ComputePlan, c_void_p, c_int, c_void_p),
        "ggml_graph_compute": (c_int, c_void_p, POINTER(_ComputePlan)),
        "ggml_threadpool_new": (c_void_p, POINTER(_PoolParams)),
        "ggml_threadpool_pause": (None, c_void_p),
        "llama_attach_threadpool": (None, c_void_p, c_void_p, c_void_p),
        "omp_pause_resource_all": (c_int, c_int),
    }
)


class ThreadPool:
    """Get one from `thread_pool`, and use it from the thread that decodes: OpenMP has a team for each."""

    def __init__(self, threads: int, poll: int) -> None:
        # ggml's own CPU mask stays empty. It cannot order or repeat CPUs, ends at CPU 511, skips a lone
        # thread, and is dealt out differently with and without OpenMP.
        self._pointer = _lib.ggml_threadpool_new(_PoolParams(n_threads=threads, poll=poll, paused=True))
        self._answers: dict[int, int] = {}
        self._operation = _Operation(self._answer)
        arena = ggml.lib.ggml_init(ggml.InitParams(mem_size=_ROLL_CALL_BYTES))
        node = _lib.ggml_map_custom1(
            arena, ggml.lib.ggml_new_tensor_1d(arena, _TYPE_F32, 1), self._operation, _ALL_THREADS, None
        )
        self._graph = _lib.ggml_new_graph_custom(arena, 4, False)
        ggml.lib.ggml_build_forward_expand(self._graph, node)
        self._plan = _lib.ggml_graph_plan(self._graph, threads, self._pointer)

    def attach(self, context_pointer: Any) -> None:
        """Make the context run prompts and single tokens alike on this pool."""
        _lib.llama_attach_threadpool(context_pointer, self._pointer, self._pointer)

    def roll_call(self) -> list[int]:
        """Each compute thread's OS id, in ggml's order. Each reports its own from a one-node graph."""
        self._answers.clear()
        _lib.ggml_graph_compute(self._graph, self._plan)
        return [self._answers[index] for index in sorted(self._answers)]

    def rest(self) -> None:
        """Stop idle threads from spinning until the next graph."""
        _lib.ggml_threadpool_pause(self._pointer)
        try:
            paused = _lib.omp_pause_resource_all(_OMP_PAUSE_SOFT) == 0
        except InputError:  # There is no OpenMP, or one as old as the prebuilt wheel's.
            paused = False
        if not paused and psutil.LINUX:
            self._outwait_spinning()

    def _outwait_spinning(self) -> None:
        """An idle thread spins for a set count, a fraction of a second at most, and then sleeps."""
        deadline = time.monotonic() + _LONGEST_SPIN_S
        for thread in set(self._answers.values()) - {threading.get_native_id()}:
            with suppress(psutil.NoSuchProcess):
                while psutil.Process(thread).status() == psutil.STATUS_RUNNING:
                    if time.monotonic() > deadline:
                        raise TrialError("idle compute threads do not stop spinning: set waiting to brief")
                    time.sleep(0.001)

    def _answer(self, _result: int, _source: int, index: int, _count: int, _data: int) -> None:
        self._answers[index] = threading.get_native_id()


@functools.cache
def thread_pool(threads: int, poll: int) -> ThreadPool:
    """The process's pool of this size. `poll` is 0 to 100, and acts only in builds without OpenMP.

    Pools are never freed, because a context touches its last pool once more when it moves to another.
    """
    return ThreadPool(threads, poll)
