"""What the kernels need from the process that they run in."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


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
