"""DDP on one machine. The ranks start as torchrun would start them, report their errors, and never
outlive their parent. Lightning's own launchers would replay a sweep, or hide a rank's error."""

import multiprocessing
import os
import signal
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from typing import Any

import torch
from pytorch_lightning.accelerators import CUDAAccelerator
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.process import exit_with, print_messages
from lightning_attnsent.nn.kernels import tune_process
from lightning_attnsent.training.devices import launched_externally, wants_ranks
from lightning_attnsent.training.fit import Fitted, fit
from lightning_attnsent.training.hardware import choose_accelerator
from lightning_attnsent.training.settings import Settings, TrainerOptions


def fit_on_devices(settings: Settings, data: SentimentData, **options: Any) -> Fitted:
    """`fit`, with a process for each of several devices, unless torchrun or srun started them."""
    trainer = settings.trainer
    several = wants_ranks(trainer.strategy, trainer.devices, trainer.num_nodes)
    if not several or launched_externally():
        return fit(settings, data, **options)
    if trainer.num_nodes != 1:
        raise UserError(
            f"Start trainer.num_nodes={trainer.num_nodes} with torchrun or srun on each node."
        )
    ranks, others = _count_devices(trainer), set(multiprocessing.active_children())
    port = LightningEnvironment().main_port
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": ranks, "GROUP_RANK": 0}
    threads = max(1, torch.get_num_threads() // ranks)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(ranks, context, _start_rank, (os.getpid(), threads)) as pool:
        try:
            jobs = [
                pool.submit(_fit_as_rank, rank, shared, settings, data, options)
                for rank in range(ranks)
            ]
            for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
                job.result()  # raises what the rank raised
            return jobs[0].result()
        finally:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()  # at any moment, the checkpoints are whole


def _count_devices(trainer: TrainerOptions) -> int:
    count = trainer.devices if isinstance(trainer.devices, int) else 1
    if choose_accelerator(trainer.accelerator) == "cuda":
        wanted = -1 if trainer.devices == "auto" else trainer.devices
        try:
            count = len(CUDAAccelerator.parse_devices(wanted) or [])
        except MisconfigurationException as error:
            raise UserError(f"trainer.devices: {error}") from error
    if count < 1:
        raise UserError(
            f"trainer.devices={trainer.devices} names no device. Give how many to use, or a list "
            "of GPUs such as 'trainer.devices=[0]'."
        )
    return count


def _start_rank(parent: int, threads: int) -> None:
    exit_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too
    torch.set_num_threads(threads)
    tune_process()


def _fit_as_rank(
    rank: int,
    shared: dict[str, Any],
    settings: Settings,
    data: SentimentData,
    options: dict[str, Any],
) -> Fitted:
    variables = shared | {"RANK": rank, "LOCAL_RANK": rank}
    os.environ.update({name: str(value) for name, value in variables.items()})
    if rank == 0:
        print_messages()
    return fit(settings, data, **options)
