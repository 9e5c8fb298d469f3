"""Settings of the whole process, for the entry points only."""

import gc
import logging
import os
import signal
import sys
import threading
import time
import warnings
from functools import cache

_NOISE = (
    ".*does not have many workers.*",  # a batch is one NumPy gather
    ".*is smaller than the logging interval.*",  # every epoch is logged anyway
    ".*sync_dist=True.*",  # the scores are already those of all ranks
    ".*LeafSpec.*",  # between Lightning and torch
    ".*`broadcast_buffers` is deprecated.*",  # older releases of torch lack its successor
    ".*GPU available but not used.*",
)


@cache
def prepare_process() -> None:
    """Import Lightning and quieten it."""
    gc.disable()  # collections during these imports find nothing and take a fifth of their time
    import pytorch_lightning  # noqa: F401

    gc.freeze()
    gc.enable()
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)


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


def launched_externally() -> bool:
    """Whether torchrun or srun has started one process for each rank."""
    return "LOCAL_RANK" in os.environ or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1


def first_rank() -> bool:
    """Whether this process owns the run's folder."""
    names = ("RANK", "LOCAL_RANK", "SLURM_PROCID")  # in Lightning's order
    return next((os.environ[name] for name in names if name in os.environ), "0") == "0"


def wants_ranks(strategy: str, devices: object, num_nodes: int) -> bool:
    several = len(devices) > 1 if isinstance(devices, list) else str(devices) != "1"
    return several or strategy != "auto" or num_nodes != 1
