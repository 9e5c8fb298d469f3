"""The Hydra application behind `python train.py` and `attnsent train`."""

import multiprocessing
import os
import re
import sys
import traceback
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, read_write
from rich import get_console

from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.integrations import process
from lightning_attnsent.integrations.arguments import for_hydra
from lightning_attnsent.integrations.launching import JobResult, new_record
from lightning_attnsent.integrations.sweepers import register_sweepers
from lightning_attnsent.runs import resuming
from lightning_attnsent.runs.folder import Pruned, RunFolder
from lightning_attnsent.runs.identity import comparable_settings, make_paths_absolute, plain
from lightning_attnsent.startup import write_utf8
from lightning_attnsent.training.devices import first_rank


def train(config: DictConfig, hydra_config: Any) -> dict[str, float]:
    """Run the job that Hydra composed, continue it, or find that it has finished."""
    make_paths_absolute(config)
    if config.resume is None:
        if config.init is not None:
            from lightning_attnsent.integrations.init_config import adopt_layers  # imports PyTorch

            with read_write(hydra_config):
                hydra_config.runtime.choices.update(
                    adopt_layers(config, hydra_config.overrides.task)
                )
        folder = RunFolder(Path(hydra_config.runtime.output_dir))
        run = resuming.start(folder, new_record(config, hydra_config), config)
    else:
        run = resuming.resume(config, hydra_config.overrides.task)
    folder, record = run.folder, run.record
    if record.status == "pruned" and "pruning" in run.config.callbacks:
        raise Pruned

    process.prepare_process()
    from lightning_attnsent.integrations.job import execute, load_run_data
    from lightning_attnsent.training.settings import parse

    if record.status == "finished" and not _asks_for_more(run):
        if config.resume is None:  # a sweep must not show old scores for rows that have changed
            load_run_data(run, parse(plain(run.config)))
        print(f"Already finished: {folder.path}")
        return folder.metrics()
    settings = comparable_settings(run.config) | {"release": record.release}
    for key in ("teacher", "init", "data.unlabelled_path"):
        if record.settings.get(f"{key}.content") != settings.get(f"{key}.content"):
            raise UserError(f"The files of {key} have changed since the run began. Start anew.")
    record.settings = settings
    try:
        return execute(run)
    except (KeyboardInterrupt, SystemExit):
        if hydra_config.mode != RunMode.MULTIRUN and folder.config.exists():
            _print_error(f"Interrupted. To continue: {_command()} {folder.resume_argument}")
        raise
    except Exception as error:
        if hydra_config.mode == RunMode.MULTIRUN and first_rank() and not folder.record():
            folder.fail(record, str(error))  # so that the comparison lists it
        raise


def job(config: DictConfig) -> JobResult:
    """In a sweep, a job that fails says so and lets the others go on."""
    hydra_config = HydraConfig.get()
    sweeping = hydra_config.mode == RunMode.MULTIRUN
    prefix = f"[{hydra_config.job.name}] " if sweeping else ""
    if worker := re.match(r"LokyProcess-(\d+)", multiprocessing.current_process().name):  # joblib's
        process.exit_with(os.getppid())
        if config.trainer.devices == 1:
            process.take_one_gpu(int(worker[1]))
        config.trainer.enable_progress_bar, get_console().quiet = False, True
    elif not first_rank():
        get_console().quiet = True
    elif sweeping:
        print(f"\n{prefix}starts", flush=True)
    try:
        result = JobResult("finished", train(config, hydra_config))
    except Pruned:
        result = JobResult("pruned")
    except Exception as error:  # Hydra would add its own lines to the message, and stop a sweep
        message = (
            f"Error: {error}" if isinstance(error, UserError | OSError) else traceback.format_exc()
        )
        _print_error(prefix + message)
        if not sweeping:
            raise SystemExit(1) from None
        return JobResult("failed")
    finally:
        with suppress(OSError):
            Path(hydra_config.runtime.output_dir).rmdir()  # if nothing was written there
    if sweeping:
        print(f"{prefix}{result}", flush=True)
    return result


def main() -> None:
    write_utf8()
    process.exit_on_signals()
    try:
        if any("launcher=submitit" in argument for argument in sys.argv):
            import_extra("submitit", "slurm")
        sys.argv[1:] = for_hydra(sys.argv[1:])
    except UserError as error:
        sys.exit(f"Error: {error}")
    register_sweepers()
    # From Python 3.14 on, argparse refuses a help text of Hydra 1.3 that is not a string.
    with patch.object(ArgumentParser, "_check_help", create=True):
        hydra.main("pkg://lightning_attnsent.conf", "config", version_base="1.3")(job)()


def _asks_for_more(run: resuming.Run) -> bool:
    """A finished run is reopened only for more epochs, or for a test that it has not had."""
    epochs, metrics = run.config.trainer.max_epochs, run.folder.metrics()
    untested = metrics["rows/test"] and not any(key.startswith("test/") for key in metrics)
    longer = isinstance(epochs, int) and epochs > run.record.settings["trainer.max_epochs"]
    return longer or bool(untested and run.config.report.test)


def _command() -> str:
    return "python train.py" if sys.argv[0].endswith("train.py") else "attnsent train"


def _print_error(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
