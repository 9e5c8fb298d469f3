"""A Trainer for the hardware that the user chose."""

import os
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_attnsent.errors import UserError
from lightning_attnsent.training.checkpointing import AtomicCheckpointIO


def choose_accelerator(accelerator: str) -> str:
    """`auto` is CUDA or else the CPU. Recurrent layers are reported slow on MPS, so it is opt-in."""
    if accelerator == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise UserError("No CUDA GPU was found. Use trainer=cpu (or trainer=ddp_cpu).")
    if accelerator == "mps" and not torch.backends.mps.is_available():
        raise UserError("No Apple GPU (MPS) was found. Use trainer=cpu.")
    return accelerator


def launched_externally() -> bool:
    """Whether torchrun or srun has started one process for each rank."""
    return "LOCAL_RANK" in os.environ or int(os.environ.get("SLURM_NTASKS", "1")) > 1


def build_trainer(accelerator: str, strategy: str, precision: Any, **options: Any) -> Trainer:
    """`options` are those of Lightning's Trainer. With no `precision`, CUDA uses mixed float16."""
    accelerator = choose_accelerator(accelerator)
    chosen: Any = strategy
    if strategy == "ddp":
        # Lightning's default starts ranks by running the command again, which replays a sweep.
        start: Any = "popen" if launched_externally() else "spawn"
        chosen = DDPStrategy(start_method=start, broadcast_buffers=False)
    try:
        return Trainer(
            accelerator=accelerator,
            strategy=chosen,
            precision=precision or ("16-mixed" if accelerator == "cuda" else "32-true"),
            plugins=[AtomicCheckpointIO()],
            use_distributed_sampler=False,
            num_sanity_val_steps=0,
            enable_model_summary=False,
            **options,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer: {error}") from error
