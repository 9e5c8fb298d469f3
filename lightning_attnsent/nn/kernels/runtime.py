"""How kernels are compiled, cached and run on several threads."""

import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any

import numba
import numpy as np
import numpy.typing as npt
import torch
from numba import prange
from torch import Tensor

from lightning_attnsent.nn.kernels.host import forked

Floats = npt.NDArray[np.float32]
Ints = npt.NDArray[np.int64]
config: Any = numba.config

# Fast maths without the flags that assume finite numbers: NaN in gives NaN out.
_njit: Any = partial(
    numba.njit, fastmath={"contract", "reassoc"}, error_model="numpy", no_cfunc_wrapper=True
)
# Called from kernels only, so they need no Python wrapper and no cache entry of their own.
inner = partial(_njit, no_cpython_wrapper=True)
inlined = inner(forceinline=True)

# Numba's cache watches only a function's own file, but a kernel holds code from all of these.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_pool = threading.Lock()  # held while a kernel runs on Numba's threads

if sys.platform == "darwin" and config.THREADING_LAYER == "default":
    # Numba would load an OpenMP library beside PyTorch's own, and the two abort when they meet.
    config.THREADING_LAYER = "workqueue"


def threads() -> int:
    """How many threads a kernel may use. Numba's own cannot be used again after a fork."""
    return 1 if forked.is_set() else min(torch.get_num_threads(), config.NUMBA_NUM_THREADS)


def _all_tasks(tasks: int, *arguments: Any) -> None:
    for task in prange(tasks):
        one_task(np.int64(task), tasks, *arguments)  # type: ignore[name-defined]  # noqa: F821


class Kernel:
    """Compiles `function(task, tasks, *arguments)`. Calling `kernel(tasks, *arguments)` runs it for
    each task, on as many threads as PyTorch uses, with tensors passed as arrays."""

    def __init__(self, function: Any) -> None:
        name = f"{function.__module__.rpartition('.')[2]}{function.__name__}"
        self.one_task = _compiled(function, name)
        # A global, because Numba cannot cache a function that has `one_task` in its closure.
        loop = FunctionType(_all_tasks.__code__, globals() | {"one_task": self.one_task})
        self.all_tasks = _compiled(loop, f"{name}_parallel", parallel=True)

    def __call__(self, tasks: int, *arguments: object) -> None:
        arrays = [a.numpy() if isinstance(a, Tensor) else a for a in arguments]
        # A caller that finds the pool busy does the work itself, so no thread waits for another.
        if tasks > 1 and (count := threads()) > 1 and _pool.acquire(blocking=False):
            try:
                _on_threads(count, self.all_tasks, tasks, *arrays)
            finally:
                _pool.release()
        else:
            for task in range(tasks):
                _run(self.one_task, task, tasks, *arrays)


def _compiled(function: Any, name: str, parallel: bool = False) -> Any:
    function.__qualname__ = f"{name}_{_SOURCES.hexdigest()[:12]}"  # names the cache's files
    compiled = _njit(function, parallel=parallel, nogil=True)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles
        compiled.enable_caching()
    return compiled


def _on_threads(count: int, compiled: Callable[..., None], *arguments: object) -> None:
    """Run on `count` threads, and leave PyTorch's and Numba's thread counts as they were."""
    of_torch, of_numba = torch.get_num_threads(), numba.get_num_threads()
    if torch.get_num_threads() != of_torch:  # Numba has just started its pool
        torch.set_num_threads(of_torch)
    if count == of_numba:
        return _run(compiled, *arguments)
    numba.set_num_threads(count)
    try:
        return _run(compiled, *arguments)
    finally:
        numba.set_num_threads(of_numba)


def _run(compiled: Any, *arguments: object) -> None:
    try:
        compiled(*arguments)
    except (EOFError, UnpicklingError):  # a damaged cache file
        compiled.recompile()
        compiled(*arguments)
    except OSError:  # a full disk: the kernel is compiled, and only saving it has failed
        compiled(*arguments)
