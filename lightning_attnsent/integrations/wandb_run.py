"""Starting and ending a W&B run, so that it leaks no user's data and survives an outage."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from hydra.core.utils import env_override

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.wandb_media import WandbTracker
from lightning_attnsent.reporting.terminal import say
from lightning_attnsent.runs.folder import Pruned, Record, RunFolder
from lightning_attnsent.training.settings import Settings

_LONGEST_NAME = 128  # that the service takes for a run or a group
_UNLESS_SET = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "WANDB_INIT_TIMEOUT": "15",  # seconds
    "WANDB_FINISH_TIMEOUT": "60",
}
# By itself, W&B records the command line, paths, host, packages, git remote and uncommitted code.
_RECORD_NOTHING_ELSE = {
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "host": "",
}


@contextmanager
def wandb_tracker(
    settings: Settings, folder: RunFolder, record: Record, data: SentimentData
) -> Iterator[WandbTracker]:
    # An earlier model of the user's passes on its vocabulary, or checksums of its texts.
    builds_on_own = settings.init or (settings.teacher and Path(settings.teacher).exists())
    shared = (data.corpus.public and not builds_on_own) or settings.logger.share_texts
    variables = {name: os.environ.get(name, value) for name, value in _UNLESS_SET.items()}
    # Tables and artifacts wait here for their upload, so that the folder holds the whole run.
    variables["WANDB_DATA_DIR"] = str(folder.path / "wandb")
    with env_override(variables):
        try:
            run = _start(_arguments(settings, folder, record, shared))
            _say_what_is_logged(run, shared)
            with _finishing(run, folder):
                yield WandbTracker(run, data, folder.best, shared)
        finally:
            wandb.teardown()  # the next job of a sweep starts with none of this one's state


def _arguments(
    settings: Settings, folder: RunFolder, record: Record, shared: bool
) -> dict[str, Any]:
    """For `wandb.init`."""
    config = settings.model_dump(mode="json")
    names = {f"{part}_name": record.choices[part] for part in ("embedding", "encoder", "attention")}
    # A job's name lists its overrides. Of a path in them, the file's name is enough.
    name = re.sub(r"=[^=]*[/\\]", "=", record.name)
    options = {"console": "off", "finish_timeout_raises": True}
    return {
        "project": settings.logger.project,
        "entity": settings.logger.entity,
        "id": record.wandb_id,
        "name": name[:_LONGEST_NAME],
        "group": record.group and record.group[:_LONGEST_NAME],
        "dir": folder.path,
        "resume": "allow",
        "config": (config if shared else _numbers(config))
        | names
        | {"data_name": record.data_name},
        "settings": options if shared else options | _RECORD_NOTHING_ELSE,
    }


def _numbers(config: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that are text, such as paths and column names."""
    return {
        key: _numbers(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key == "_target_" or (isinstance(value, dict | int | float) and key != "label_map")
    }


def _start(arguments: dict[str, Any]) -> wandb.Run:
    """Online with a key. Without one it is offline, asks nothing and connects to nothing."""
    try:
        has_key = wandb.login(prompt=False, verify=False)
        mode: Any = os.environ.get("WANDB_MODE") or ("online" if has_key else "offline")
        return wandb.init(**arguments, mode=mode)
    except (wandb.errors.AuthenticationError, wandb.errors.UsageError, ValueError) as error:
        raise UserError(
            f"W&B did not start ({error}). Check WANDB_API_KEY, logger.project and logger.entity, "
            "or set WANDB_MODE=offline, or use logger=csv."
        ) from error
    except (wandb.Error, TimeoutError) as error:
        # Printed, and not said: the quiet workers of a parallel sweep must show it too.
        print(f"W&B did not start online, so this run goes on offline. {error}")
        wandb.teardown()
        return wandb.init(**arguments, mode="offline")


def _say_what_is_logged(run: wandb.Run, shared: bool) -> None:
    if not run.disabled:
        where = "offline, in the run's folder" if run.offline else f"to {run.url}"
        everything = "scores, heatmaps of a few texts, and the model's weights."
        numbers = "numbers and class names only. For heatmaps and weights: logger.share_texts=true"
        say(f"W&B logs {where}: {everything if shared else numbers}")


@contextmanager
def _finishing(run: wandb.Run, folder: RunFolder) -> Iterator[None]:
    """End the run with the block's outcome, and say how to upload whatever is left."""
    path, exit_code = shlex.quote(str(folder.path)), 1
    try:
        yield
        exit_code = 0
    except Pruned:
        exit_code = 0
        raise
    finally:
        if run.offline:
            say(f"W&B ran offline. To upload this run: wandb sync {path}/wandb/offline-run-*")
        elif not run.disabled:
            say(f"W&B: {run.url} (uploading for up to {run.settings.finish_timeout:.0f} s)")
        try:
            run.finish(exit_code)
        except TimeoutError:
            print(f"W&B is incomplete. To upload the rest: attnsent sync {path} --include-online")
