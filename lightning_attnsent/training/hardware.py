"""A Trainer for the hardware that the user chose."""

import logging
import os
import signal
import threading
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.profilers import PassThroughProfiler
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_attnsent.errors import UserError
from lightning_attnsent.training.checkpointing import CheckpointIO
from lightning_attnsent.training.devices import (
    NO_GPU,
    cuda_problem,
    launched_externally,
    wants_ranks,
)

_NOTHING = nullcontext()
_warn_once = cache(logging.getLogger(__name__).warning)


def choose_accelerator(accelerator: str) -> str:
    """`auto` is CUDA or else the CPU. MPS is opt-in, as recurrent layers are reported slow."""
    if accelerator in ("auto", "cuda", "gpu"):
        if not (problem := cuda_problem()):
            return "cuda"
        if accelerator != "auto":
            raise UserError(f"{problem} To train without it, use trainer=cpu (or trainer=ddp_cpu).")
        if problem != NO_GPU:
            _warn_once(f"{problem} Until then, the CPU is used.")
        return "cpu"
    if accelerator == "mps" and not torch.backends.mps.is_available():
        raise UserError("No Apple GPU (MPS) was found. Use trainer=cpu.")
    return accelerator


def build_trainer(accelerator: str, strategy: str, **options: Any) -> Trainer:
    """`options` are those of Lightning's Trainer."""
    accelerator = choose_accelerator(accelerator)
    chosen, environment = _distribution(strategy, options["devices"], options["num_nodes"])
    options["callbacks"] = [*options["callbacks"], _KeepSigterm()]
    options["profiler"] = options.get("profiler") or _NoProfiler()
    try:
        return Trainer(
            accelerator=accelerator,
            strategy=chosen,
            plugins=[CheckpointIO(), environment],
            use_distributed_sampler=False,
            num_sanity_val_steps=0,
            enable_model_summary=False,
            **options,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer: {error}") from error


def _distribution(strategy: str, devices: object, nodes: int) -> tuple[Any, ClusterEnvironment]:
    """The strategy, and who tells it the ranks."""
    if not wants_ranks(strategy, devices, nodes):
        return "auto", LightningEnvironment()
    if not launched_externally():
        raise UserError("fit() starts no processes. For several devices, use torchrun or train.py.")
    if "LOCAL_RANK" in os.environ:
        return DDPStrategy(broadcast_buffers=False), TorchElasticEnvironment()
    # Lightning would requeue from the middle of an epoch.
    return DDPStrategy(broadcast_buffers=False), SLURMEnvironment(auto_requeue=False)


class _NoProfiler(PassThroughProfiler):
    """Lightning's own starts a generator for each of some 40 hooks in a step."""

    def profile(self, action_name: str) -> Any:
        return _NOTHING


class _KeepSigterm(Callback):
    """Puts back the process's own handler. Lightning's exits with status 0, and under DDP it waits
    for ranks that may be gone."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handler)
