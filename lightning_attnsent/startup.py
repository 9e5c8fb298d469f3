"""What every command does to its process first. Light, so that commands start quickly."""

import atexit
import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """Import torch or Lightning in this block. Garbage collections during those imports find
    nothing, and take a fifth of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # later collections skip the imported objects too
        gc.enable()
        atexit.register(gc.unfreeze)  # or triton reports its frozen objects as leaks


def write_utf8() -> None:
    """On Windows, redirected output would otherwise be cp1252, which has no emoji or Chinese."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
