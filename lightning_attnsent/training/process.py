"""Settings of the whole process, for the entry points only."""

import gc
import logging
import signal
import sys
import warnings
from functools import cache

_NOISE = (
    ".*does not have many workers.*",  # a batch is one NumPy gather
    ".*is smaller than the logging interval.*",  # every epoch is logged anyway
    ".*sync_dist=True.*",  # the scores are already those of all ranks
    ".*LeafSpec.*",  # between Lightning and torch
    ".*GPU available but not used.*",
)


@cache
def prepare_process() -> None:
    """Import Lightning, quieten it, and make SIGTERM end a run as Ctrl-C does."""
    gc.disable()  # collections during these imports find nothing and take a fifth of their time
    import pytorch_lightning  # noqa: F401

    gc.freeze()
    gc.enable()
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
