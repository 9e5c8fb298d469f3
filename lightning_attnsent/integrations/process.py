"""Settings of the whole process, for the entry points only."""

import logging
import os
import signal
import sys
import threading
import time
from functools import cache

from lightning_attnsent.startup import quick_imports


@cache
def prepare_process() -> None:
    """Import Lightning quickly, and print the package's messages."""
    with quick_imports():
        import pytorch_lightning  # noqa: F401
    print_messages()


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from lightning_attnsent.reporting.terminal import say

        say(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "")


@cache
def print_messages() -> None:
    """Show what the package logs about its data and its choices."""
    logger = logging.getLogger("lightning_attnsent")
    logger.addHandler(_ToTerminal())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def exit_on_signals() -> None:
    """Unwind on Ctrl-C and SIGTERM, and exit with the status that a shell expects."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))


@cache
def exit_with(parent: int) -> None:
    """End this worker when its parent ends, even by `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def take_one_gpu(worker: int) -> None:
    """Hide all GPUs but one from this worker of a sweep, so that the workers share them out."""
    import torch

    if count := torch.cuda.device_count():  # which does not start CUDA, so hiding still works
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else range(count)
        os.environ["CUDA_VISIBLE_DEVICES"] = str(gpus[worker % count])
