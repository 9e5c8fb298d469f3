"""How kernels are compiled and launched."""

import ctypes
import platform
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

Floats = npt.NDArray[np.float32]
Ints = npt.NDArray[np.int64]

# Fast maths without the flags that assume finite numbers: NaN in gives NaN out.
_njit: Any = partial(numba.njit, fastmath={"contract", "reassoc"}, error_model="numpy")
# Called from other kernels only, so they need no Python wrapper and no cache entry of their own.
inner = _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
parallel = _njit(parallel=True, nogil=True, cache=True, no_cfunc_wrapper=True)

# Numba's fallback thread pool aborts the process if two Python threads enter it at once.
_pool = threading.Lock()
_state = threading.local()  # as is Numba's thread count


def threads() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def launch(kernel: Callable[..., None], *arguments: object) -> None:
    """Run a parallel kernel on as many threads as PyTorch uses, with tensors passed as arrays."""
    with _pool:
        if getattr(_state, "threads", None) != (count := torch.get_num_threads()):
            numba.set_num_threads(threads())
            torch.set_num_threads(count)  # starting Numba's pool resets OpenMP's thread count
            _state.threads = count
        kernel(*(a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments))


def _reuse_freed_memory() -> None:
    """Stop glibc from unmapping large blocks, whose pages every step would then fault in again."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(m_mmap_threshold, 128 << 20) or mallopt(
            m_mmap_threshold, 32 << 20
        ):  # older limit
            mallopt(m_trim_threshold, 512 << 20)


_reuse_freed_memory()
