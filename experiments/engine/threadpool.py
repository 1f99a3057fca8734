"""ggml's thread pool, which libllama exports and llama-cpp-python does not bind."""

import ctypes
import functools
import threading
from ctypes import POINTER, c_bool, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from llama_cpp import llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

_MAX_THREADS = 512
_TYPE_F32 = 0
_ALL_THREADS = -1
_ROLL_CALL_BYTES = 1 << 16


class _PoolParams(ctypes.Structure):
    _fields_ = (
        ("cpumask", c_bool * _MAX_THREADS),
        ("n_threads", c_int),
        ("prio", c_int),
        ("poll", c_uint32),
        ("strict_cpu", c_bool),
        ("paused", c_bool),
    )


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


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
_base = load_shared_library("ggml-base", llama_cpp._base_path)
_cpu = load_shared_library("ggml-cpu", llama_cpp._base_path)


def _bind(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, library))


_init = _bind(_base, "ggml_init", c_void_p, _InitParams)
_new_tensor = _bind(_base, "ggml_new_tensor_1d", c_void_p, c_void_p, c_int, c_int64)
_map_custom = _bind(_base, "ggml_map_custom1", c_void_p, c_void_p, c_void_p, _Operation, c_int, c_void_p)
_new_graph = _bind(_base, "ggml_new_graph_custom", c_void_p, c_void_p, c_size_t, c_bool)
_build = _bind(_base, "ggml_build_forward_expand", None, c_void_p, c_void_p)
_plan = _bind(_cpu, "ggml_graph_plan", _ComputePlan, c_void_p, c_int, c_void_p)
_compute = _bind(_cpu, "ggml_graph_compute", c_int, c_void_p, POINTER(_ComputePlan))
_new_pool = _bind(_cpu, "ggml_threadpool_new", c_void_p, POINTER(_PoolParams))
_pause = _bind(_cpu, "ggml_threadpool_pause", None, c_void_p)
_attach = _bind(llama_cpp._lib, "llama_attach_threadpool", None, c_void_p, c_void_p, c_void_p)

_OMP_PAUSE_SOFT = 1
# Found through the CPU backend's own dependencies, so it is there only in an OpenMP build.
_omp_pause = getattr(_cpu, "omp_pause_resource_all", None)


class ThreadPool:
    """Get one from `thread_pool`, and use it from the thread that decodes: OpenMP has a team for each."""

    def __init__(self, threads: int, poll: int) -> None:
        # ggml's own CPU mask stays empty. It cannot order or repeat CPUs, ends at CPU 511, skips a lone
        # thread, and is dealt out differently with and without OpenMP.
        self._pointer = _new_pool(_PoolParams(n_threads=threads, poll=poll, paused=True))
        self._answers: dict[int, int] = {}
        self._operation = _Operation(self._answer)
        arena = _init(_InitParams(mem_size=_ROLL_CALL_BYTES))
        node = _map_custom(arena, _new_tensor(arena, _TYPE_F32, 1), self._operation, _ALL_THREADS, None)
        self._graph = _new_graph(arena, 4, False)
        _build(self._graph, node)
        self._plan = _plan(self._graph, threads, self._pointer)

    def attach(self, context_pointer: Any) -> None:
        """Make the context run prompts and single tokens alike on this pool."""
        _attach(context_pointer, self._pointer, self._pointer)

    def roll_call(self) -> list[int]:
        """Each compute thread's OS id, in ggml's order. Each reports its own from a one-node graph."""
        self._answers.clear()
        _compute(self._graph, self._plan)
        return [self._answers[index] for index in sorted(self._answers)]

    def rest(self) -> None:
        """Stop idle threads from spinning until the next graph."""
        _pause(self._pointer)
        if _omp_pause is not None:
            _omp_pause(_OMP_PAUSE_SOFT)

    def _answer(self, _result: int, _source: int, index: int, _count: int, _data: int) -> None:
        self._answers[index] = threading.get_native_id()


@functools.cache
def thread_pool(threads: int, poll: int) -> ThreadPool:
    """The process's pool of this size. `poll` is 0 to 100, and acts only in builds without OpenMP.

    Pools are never freed, because a context touches its last pool once more when it moves to another.
    """
    return ThreadPool(threads, poll)
