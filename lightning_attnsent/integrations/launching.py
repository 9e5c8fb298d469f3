"""Running a sweep's jobs through any Hydra launcher, each in a folder of its own."""

import re
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from os import environ
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from hydra.core.utils import env_override
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.arguments import quoted, with_defaults
from lightning_attnsent.runs.folder import Record, RunFolder
from lightning_attnsent.runs.identity import comparable_settings, fingerprint
from lightning_attnsent.runs.resuming import earlier_folder
from lightning_attnsent.training.devices import cuda_problem, launched_externally, wants_ranks

# PyTorch and Arrow follow the first, and tokenizers the last.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS")


class Job(NamedTuple):
    name: str  # what sets it apart in its sweep
    overrides: Sequence[str]

    @property
    def arguments(self) -> list[str]:
        name = quoted(self.name.replace("$", ""))  # which would start an interpolation
        return [*with_defaults(self.overrides), f"hydra.job.name={name}"]


@dataclass(frozen=True)
class JobResult:
    """What a job tells its sweep. `status` is finished, pruned or failed."""

    status: str
    metrics: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        keys = ("val/accuracy", "val/agreement", "test/accuracy", "test/agreement")
        shown = [key for key in keys if key in self.metrics]
        return ", ".join([self.status, *(f"{key} {self.metrics[key]:.3f}" for key in shown)])


def job_folder(*, _root_: DictConfig) -> str:
    """As in `attention-none_seed-0_3fa2c1d8`, which needs no quoting in a shell or an override.

    Only the fingerprint identifies the job, since a wider sweep gives the same job a longer name.
    """
    suffix = f"_{fingerprint(_root_)}"
    if earlier := earlier_folder(Path(_root_.hydra.sweep.dir), _root_.hydra.overrides.task, suffix):
        return earlier.name
    title = _root_.hydra.job.name.partition(": ")[0]  # of a trial, its number is enough
    words = (re.sub(r"=.*[/\\]", "=", word) for word in title.split())
    name = "_".join(re.sub(r"[^A-Za-z0-9_.]+", "-", word).strip("-.") for word in words)
    return name[:64] + suffix


def new_record(config: DictConfig, hydra: Any) -> Record:
    """The record of a job that has not begun."""
    choices = {k: v for k, v in hydra.runtime.choices.items() if not k.startswith("hydra/")}
    record = Record(
        seed=config.seed,
        choices=choices,
        overrides=list(hydra.overrides.task),
        settings=comparable_settings(config),
        wandb_id=uuid4().hex[:8],
        name="",  # outside a sweep, the run is named once its data is known
        fold=config.data.split.fold,
        search_metric=hydra.sweeper.get("metric"),
        data_name=choices["data"],
    )
    if hydra.mode == RunMode.MULTIRUN:
        record.name, record.group = hydra.job.name, Path(hydra.sweep.dir).resolve().name
    else:  # `wandb agent` chooses the id
        record.wandb_id = environ.get("WANDB_RUN_ID", record.wandb_id)
    return record


def limit_workers_to_gpus(config: DictConfig) -> None:
    """By default joblib starts a worker for each core, and together they would overfill a GPU."""
    on_gpu = config.trainer.accelerator in ("auto", "cuda", "gpu")
    if config.hydra.launcher.get("n_jobs") == -1 and on_gpu and not cuda_problem():
        import torch

        config.hydra.launcher.n_jobs = torch.cuda.device_count()


@dataclass
class Pool:
    """A launcher, with what all sweeps need around it. `results` has one for each job so far."""

    launcher: Launcher
    context: HydraContext
    config: DictConfig
    results: list[JobResult] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return str(self.config.hydra.runtime.choices["hydra/launcher"])

    @property
    def width(self) -> int:
        """How many jobs run at once on this machine."""
        from joblib import cpu_count, effective_n_jobs

        if self.kind == "joblib":
            return int(effective_n_jobs(self.config.hydra.launcher.n_jobs))
        return int(cpu_count()) if self.kind == "submitit_local" else 1

    def check(self, jobs: Sequence[Job]) -> None:
        """Refuse what cannot work before any job runs. Composing is slow, so seeds are left out."""
        if launched_externally() and not self.kind.startswith("submitit"):
            raise UserError("Each rank would run the whole sweep. Drop torchrun or srun, or -m.")
        distinct = {tuple(o for o in job.overrides if not o.startswith("seed=")) for job in jobs}
        for overrides in sorted(distinct):
            trainer: Any = OmegaConf.to_container(self.compose(overrides).trainer)
            hardware = (trainer[key] for key in ("strategy", "devices", "num_nodes"))
            if self.kind == "joblib" and wants_ranks(*hardware):
                raise UserError("joblib cannot start DDP's ranks. Drop hydra/launcher=joblib.")

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        return self.context.config_loader.load_sweep_config(self.config, with_defaults(overrides))

    def run(self, jobs: Sequence[Job]) -> list[JobResult]:
        first = len(self.results)
        size = self.width if self.kind == "submitit_local" else len(jobs)  # it has no queue
        with env_override(self._thread_limits(min(self.width, len(jobs)))):
            for start in range(0, len(jobs), size):
                self._launch(jobs[start : start + size])
        return self.results[first:]

    def _thread_limits(self, jobs: int) -> dict[str, str]:
        from joblib import cpu_count

        if self.width == 1:
            return {}
        share = environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // jobs))
        return {name: environ.get(name, share) for name in _THREAD_LIMITS}

    def _launch(self, jobs: Sequence[Job]) -> None:
        try:
            returned = self.launcher.launch([job.arguments for job in jobs], len(self.results))
            self.results += [job.return_value for job in returned]
        except BrokenExecutor:
            # One dead worker ends all of joblib's. Halving finds its job, and the others continue.
            if len(jobs) == 1:
                self._record_death(jobs[0])
            else:
                self._launch(jobs[: len(jobs) // 2])
                self._launch(jobs[len(jobs) // 2 :])

    def _record_death(self, job: Job) -> None:
        config = self.compose(job.arguments)
        config.hydra.job.num = len(self.results)
        folder = RunFolder(Path(config.hydra.sweep.dir, str(config.hydra.sweep.subdir)))
        task = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        record = folder.record() or new_record(task, config.hydra)
        folder.fail(record, "Its process died, perhaps for lack of memory.")
        self.results.append(JobResult("failed"))
