"""The GPU, and this process's place among the ranks of a run. Light enough to import at once."""

import os
import re

NO_GPU = "No CUDA GPU was found."


def cuda_problem() -> str | None:
    """Why CUDA cannot be used. `is_available()` is true even if PyTorch has no code for the GPU."""
    import torch

    if not torch.cuda.is_available():
        return NO_GPU
    gpu = torch.cuda.get_device_capability()
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code (sm) runs on later GPUs of its own generation, and PTX (compute) on all later.
    if not built or any(
        (int(major), int(minor)) <= gpu and (kind == "compute" or int(major) == gpu[0])
        for kind, major, minor in built
    ):
        return None
    wheel = "CUDA 12.6 (cu126)" if gpu < (7, 5) else "the newest CUDA"
    return (
        f"This PyTorch, built for CUDA {torch.version.cuda}, has no code for the "
        f"{torch.cuda.get_device_name()} (compute capability {gpu[0]}.{gpu[1]}). Install its wheel "
        f"for {wheel}, as https://pytorch.org/get-started/locally/ shows."
    )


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
