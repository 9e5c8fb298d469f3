"""This process's place among the ranks of a distributed run. Light enough to import at once."""

import os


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
