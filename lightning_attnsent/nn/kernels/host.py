"""How the kernels get along with the process that they run in."""

import ctypes
import os
import platform
import sys
import threading

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_OMP_PAUSE_SOFT = 1  # from omp.h

forked = threading.Event()  # set in a process that was made by fork


def tune_process() -> None:
    """Make glibc keep up to 512 MB of freed memory for reuse, which speeds up training.

    This holds for the whole process and cannot be undone, so only a program's entry point calls
    it. With another C library it does nothing.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # Older releases refuse a threshold above 32 MB.
        if mallopt(_M_MMAP_THRESHOLD, 128 << 20) or mallopt(_M_MMAP_THRESHOLD, 32 << 20):
            mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def _end_idle_threads() -> None:
    """After a fork, PyTorch's GNU OpenMP would wait for ever for threads that only the parent has.
    If they are ended first, parent and child each start as many new ones when they need them."""
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(_OMP_PAUSE_SOFT)


if sys.platform == "linux":
    os.register_at_fork(before=_end_idle_threads, after_in_child=forked.set)
