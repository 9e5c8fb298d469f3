"""Which run a Hydra job means: a new one, or one that began earlier."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lightning_attnsent.errors import UserError
from lightning_attnsent.runs.folder import Record, RunFolder
from lightning_attnsent.storage import digest

PATHS = ("data.path", "data.test_path", "embedding.path")
_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "precision")
_COSMETIC = (
    *("hydra.", "logger.", "report.", "callbacks.pruning."),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps"),
)
# A record holds the seed and the data's digest beside its settings.
_INCIDENTAL = (
    *_COSMETIC,
    "seed",
    "resume",
    "callbacks.",
    "data.source.",
    "data.path",
    "data.test_path",
    "trainer.accelerator",
    "fast_kernels",
)
_CHANGEABLE_ON_RESUME = ("trainer.", "logger.", "report.", "fast_kernels", *PATHS)


def plain(config: DictConfig) -> Any:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(str(error)) from error


def essentials(config: DictConfig) -> dict[str, Any]:
    return _without(_INCIDENTAL, plain(config))


def fingerprint(config: DictConfig) -> str:
    """The same for two jobs that would give the same result, however they were typed."""
    settings = _without(_COSMETIC, OmegaConf.to_container(config))
    return digest([json.dumps(settings, sort_keys=True, default=str)])[:8]


def resumed(config: DictConfig, overrides: list[str]) -> tuple[RunFolder, Record, DictConfig]:
    """The run to continue and its stored config, under those overrides that it can take."""
    path = Path(str(config.resume)).expanduser().resolve()
    folder = RunFolder(path.parents[1] if path.suffix == ".ckpt" else path)
    record = folder.record()
    if record is None or not folder.config.exists():
        raise UserError(f"resume={config.resume} holds no run that began training. Start it anew.")
    stored = DictConfig(OmegaConf.load(folder.config))
    stored.callbacks.pop("pruning", None)  # its search is not running
    for override in overrides:
        key, _, value = override.lstrip("+~").partition("=")
        if key == "trainer":
            stored.trainer.update({name: config.trainer[name] for name in _HARDWARE})
        elif key == "logger" or key.startswith(_CHANGEABLE_ON_RESUME):
            OmegaConf.update(stored, key, OmegaConf.select(config, key), merge=False)
        elif not (
            key == "resume" or override in record.overrides or record.choices.get(key) == value
        ):
            raise UserError(
                f"A resumed run keeps its settings. Drop {override}, or start a new run."
            )
    return folder, record, stored


def started(config: DictConfig, hydra: Any) -> tuple[RunFolder, Record]:
    """Hydra's folder for this job, and the record of the same job if it began there earlier."""
    folder = RunFolder(Path(hydra.runtime.output_dir))
    record = folder.record()
    if record is None:
        return folder, new_record(config, hydra)
    same = (record.seed, record.settings) == (config.seed, essentials(config))
    if not same or (record.status == "finished" and hydra.mode != RunMode.MULTIRUN):
        raise UserError(
            f"{folder.path} already holds a run ({record.status}). Choose another folder, or "
            f"continue that run with {folder.resume_argument}"
        )
    return folder, record


def new_record(config: DictConfig, hydra: Any) -> Record:
    choices = {k: v for k, v in hydra.runtime.choices.items() if not k.startswith("hydra/")}
    name = "{encoder}-{attention}-{data}".format(**choices) + f"-seed{config.seed}"
    group, wandb_id = None, uuid4().hex[:8]
    if hydra.mode == RunMode.MULTIRUN:
        name, group = hydra.job.name, Path(hydra.sweep.dir).resolve().name
    else:  # `wandb agent` chooses the id
        wandb_id = os.environ.get("WANDB_RUN_ID", wandb_id)
    overrides = list(hydra.overrides.task)
    return Record(config.seed, choices, overrides, essentials(config), wandb_id, name, group)


def _without(prefixes: tuple[str, ...], config: Any) -> dict[str, Any]:
    return {key: value for key, value in _flat(config) if not key.startswith(prefixes)}


def _flat(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
