"""How kernels are compiled, cached and run on several threads."""

import hashlib
import math
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any

import numba
import numpy as np
import numpy.typing as npt
import torch
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from torch import Tensor

from lightning_attnsent.nn.kernels.host import forked

Floats = npt.NDArray[np.float32]
Ints = npt.NDArray[np.int64]
config: Any = numba.config
LINE = 16  # floats in a cache line
_HUGE = 1 << 20  # floats, from which NumPy asks for huge pages

# Fast maths without the flags that assume finite numbers: NaN in gives NaN out.
_ARITHMETIC: Any = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
# For functions that kernels call. They are compiled only if a kernel is missing from the cache.
inner: Any = register_jitable(**_ARITHMETIC)
inlined: Any = register_jitable(forceinline=True, **_ARITHMETIC)

# Numba's cache watches only a function's own file, but a kernel holds code from all of these.
_FILES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, _FILES))).hexdigest()[:12]
_pool = threading.Lock()  # held while a kernel runs on Numba's threads

if sys.platform == "darwin" and config.THREADING_LAYER == "default":
    # Numba would load an OpenMP library beside PyTorch's own, and the two abort when they meet.
    config.THREADING_LAYER = "workqueue"


def threads() -> int:
    """How many threads a kernel may use. Numba's own cannot be used again after a fork."""
    return 1 if forked.is_set() else min(torch.get_num_threads(), config.NUMBA_NUM_THREADS)


def aligned_empty(*shape: int) -> Tensor:
    """An uninitialised tensor that starts a cache line. Unlike PyTorch, NumPy asks Linux to put
    large arrays in huge pages, which are quicker to fill and to read."""
    if (size := math.prod(shape)) < _HUGE:
        return torch.empty(shape)
    space = np.empty(size + LINE, np.float32)
    start = -(space.ctypes.data // 4) % LINE
    return torch.from_numpy(space[start : start + size].reshape(shape))


def _borrowed(_: Any, values: Any) -> Any:
    """A tuple of a function's arguments, with arrays that Numba keeps no reference count of.

    Counting each slice takes about as long as a step's gates. The caller keeps the arrays alive.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (result,) = arguments
        for i, kind in enumerate(values):
            if isinstance(kind, types.Array):
                field = [i, context.data_model_manager[kind].get_field_position("meminfo")]
                nothing = builder.extract_value(result, field).type(None)
                result = builder.insert_value(result, nothing, field)
        return result

    return values(values), emit


borrowed: Any = intrinsic(_borrowed)


def _prefetch(_: Any, row: Any) -> Any:
    """Start loading a row of floats into the cache, and do not wait for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, int32 = context.make_array(row)(context, builder, arguments[0]), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        first, line = cgutils.intp_t(0), cgutils.intp_t(LINE)
        with cgutils.for_range_slice(builder, first, array.nitems, line) as (at, _):
            address = builder.bitcast(builder.gep(array.data, [at]), cgutils.voidptr_t)
            builder.call(hint, [address, int32(0), int32(3), int32(1)])  # read, keep close, data

    return types.void(row), emit


prefetch: Any = intrinsic(_prefetch)


@intrinsic
def _call(_: Any, address: Any, values: Any) -> Any:
    """Call the compiled task at `address`. A call by name would make Numba compile the task anew
    into the parallel loop, which doubles the wait in a first run."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, arguments[1])
        task = ir.FunctionType(cgutils.intp_t, [value.type for value in unpacked])
        return builder.call(builder.inttoptr(arguments[0], task.as_pointer()), unpacked)

    return types.intp(address, values), emit


def _all_tasks(address: int, tasks: int, arguments: tuple[Any, ...]) -> int:
    call: Any = _call
    finished = 0
    for task in prange(tasks):
        finished += call(address, (np.int64(task), tasks) + borrowed(arguments))  # noqa: RUF005
    return finished


class Kernel:
    """Compiles `function(task, tasks, *arguments)`, which returns True at its end.

    `kernel(tasks, *arguments)` runs it for each task, on as many threads as PyTorch uses, with
    tensors passed as arrays. The first call fixes the arguments' types.
    """

    def __init__(self, function: Any) -> None:
        self.function = function
        self.name = function.__module__.rpartition(".")[2] + function.__name__
        self.task: Any = None
        self.loops: dict[bool, Any] = {}  # parallel or not

    def __call__(self, tasks: int, *arguments: object) -> None:
        arrays = tuple([a.numpy() if isinstance(a, Tensor) else a for a in arguments])
        # A caller that finds the pool busy does the work itself, so no thread waits for another.
        if tasks == 1 or threads() == 1 or not _pool.acquire(blocking=False):
            return self._run(False, tasks, arrays)
        try:
            _on_threads(partial(self._run, True, tasks, arrays))
        finally:
            _pool.release()

    def _run(self, parallel: bool, tasks: int, arrays: tuple[object, ...]) -> None:
        if self.task is None:
            self.types = numba.typeof(arrays)
            signature = types.intp(types.intp, types.intp, *self.types)
            self.task = _compile(numba.cfunc, self.function, self.name, signature, **_ARITHMETIC)
        if parallel not in self.loops:
            name = f"{self.name}_{'parallel' if parallel else 'serial'}"
            signature = types.intp(types.intp, types.intp, self.types)
            self.loops[parallel] = _compile(
                numba.njit, _all_tasks, name, signature, parallel=parallel, nogil=True
            )
        if self.loops[parallel](self.task.address, tasks, arrays) < tasks:
            raise MemoryError(f"the kernel {self.name} could not allocate its work space")


def _compile(compiler: Any, function: Any, name: str, signature: Any, **options: Any) -> Any:
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{name}_{_SOURCES}"  # names the cache's files
    try:
        return compiler(signature, cache=True, **options)(copy)
    except (RuntimeError, OSError, EOFError, UnpicklingError):  # read-only, full or damaged cache
        return compiler(signature, **options)(copy)


def _on_threads(run: Callable[[], None]) -> None:
    """Give Numba as many threads as PyTorch has, and leave both counts as they were."""
    of_torch, of_numba = torch.get_num_threads(), numba.get_num_threads()
    if torch.get_num_threads() != of_torch:  # Numba has just started its pool
        torch.set_num_threads(of_torch)
    if of_numba == of_torch:
        return run()
    numba.set_num_threads(threads())
    try:
        return run()
    finally:
        numba.set_num_threads(of_numba)
