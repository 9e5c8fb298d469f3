"""The Hydra application behind `python train.py` and `attnsent train`."""

import multiprocessing
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from rich import get_console

from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.integrations import process
from lightning_attnsent.integrations.arguments import for_hydra
from lightning_attnsent.integrations.sweepers import register_sweepers
from lightning_attnsent.runs import identity as jobs
from lightning_attnsent.runs.folder import Ending, Pruned, Record


def train(config: DictConfig, hydra_config: Any) -> dict[str, float]:
    """Run the job that Hydra composed, continue it, or find that it has finished."""
    for key in jobs.PATHS:  # so that the run can be resumed from anywhere
        if (path := OmegaConf.select(config, key)) is not None:
            OmegaConf.update(config, key, str(Path(str(path)).expanduser().resolve()))
    if Path(name := str(config.embedding.get("name"))).is_dir():
        config.embedding.name = str(Path(name).resolve())
    if config.resume is None:
        folder, record = jobs.started(config, hydra_config)
    else:
        folder, record, config = jobs.resumed(config, list(hydra_config.overrides.task))
    if record.status == "finished" and not _extends(config, record):
        print(f"Already finished: {folder.path}")
        return folder.metrics()
    if record.status == "pruned" and "pruning" in config.callbacks:
        raise Pruned
    record.settings = jobs.essentials(config)

    process.prepare_process()
    from lightning_attnsent.integrations.job import run
    from lightning_attnsent.training.settings import parse

    try:
        return run(parse(jobs.plain(config)), folder, record, OmegaConf.to_yaml(config))
    except (KeyboardInterrupt, SystemExit):
        if hydra_config.mode != RunMode.MULTIRUN and folder.config.exists():
            _complain(f"Interrupted. To continue: {_command()} {folder.resume_argument}")
        raise
    except Exception as error:
        if hydra_config.mode == RunMode.MULTIRUN and process.first_rank() and not folder.record():
            folder.fail(record, str(error))  # so that the comparison lists it
        raise


def job(config: DictConfig) -> Ending:
    """In a sweep, a job that fails says so and lets the others go on."""
    hydra_config = HydraConfig.get()
    sweeping = hydra_config.mode == RunMode.MULTIRUN
    prefix = f"[{hydra_config.job.name}] " if sweeping else ""
    if multiprocessing.current_process().name.startswith("Loky"):  # one of joblib's workers
        process.exit_with(os.getppid())
        config.trainer.enable_progress_bar, get_console().quiet = False, True
    elif not process.first_rank():
        get_console().quiet = True
    elif sweeping:
        print(f"\n{prefix}starts", flush=True)
    try:
        ending = Ending("finished", train(config, hydra_config))
    except Pruned:
        ending = Ending("pruned")
    except Exception as error:  # Hydra would add its own lines to the message, and stop a sweep
        message = (
            f"Error: {error}" if isinstance(error, UserError | OSError) else traceback.format_exc()
        )
        _complain(prefix + message)
        if not sweeping:
            raise SystemExit(1) from None
        return Ending("failed")
    finally:
        with suppress(OSError):
            Path(hydra_config.runtime.output_dir).rmdir()  # if nothing was written there
    if sweeping:
        print(f"{prefix}{ending}", flush=True)
    return ending


def main() -> None:
    process.exit_on_signals()
    try:
        if any("launcher=submitit" in argument for argument in sys.argv):
            import_extra("submitit", "slurm")
        sys.argv[1:] = for_hydra(sys.argv[1:])
    except UserError as error:
        sys.exit(f"Error: {error}")
    register_sweepers()
    hydra.main("pkg://lightning_attnsent.conf", "config", version_base="1.3")(job)()


def _extends(config: DictConfig, record: Record) -> bool:
    """Asking for more epochs is the only way to reopen a finished run."""
    epochs = config.trainer.max_epochs
    return isinstance(epochs, int) and epochs > record.settings["trainer.max_epochs"]


def _command() -> str:
    return "python train.py" if sys.argv[0].endswith("train.py") else "attnsent train"


def _complain(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
