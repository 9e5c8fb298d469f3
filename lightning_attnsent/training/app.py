"""The Hydra application behind `python train.py` and `attnsent train`."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lightning_attnsent.errors import UserError
from lightning_attnsent.training.folder import Pruned, Record, RunFolder
from lightning_attnsent.training.process import prepare_process

_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "precision")
_PATHS = ("data.path", "data.test_path", "embedding.path")
# These cannot change a result, or are covered by the digest of the data.
_INCIDENTAL = (
    *(
        "seed",
        "resume",
        "logger.",
        "report.",
        "callbacks.",
        "data.source.",
        "data.path",
        "data.test_path",
    ),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps"),
)
_CHANGEABLE_ON_RESUME = ("trainer.", "logger.", "report.", "fast_kernels", *_PATHS)


def _flat(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _plain(config: DictConfig) -> Any:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(str(error)) from error


def _essentials(config: DictConfig) -> dict[str, Any]:
    return {key: value for key, value in _flat(_plain(config)) if not key.startswith(_INCIDENTAL)}


def _resumed(config: DictConfig, overrides: list[str]) -> tuple[RunFolder, Record, DictConfig]:
    """The run to continue and its stored config, under those overrides that it can take."""
    path = Path(str(config.resume)).expanduser().resolve()
    folder = RunFolder(path.parents[1] if path.suffix == ".ckpt" else path)
    record = folder.record()
    if record is None or not folder.config.exists():
        raise UserError(f"resume={config.resume} is not a run's folder: it has no run.json.")
    stored = DictConfig(OmegaConf.load(folder.config))
    for override in overrides:
        key, _, value = override.lstrip("+~").partition("=")
        if key == "trainer":
            stored.trainer.update({name: config.trainer[name] for name in _HARDWARE})
        elif key == "logger" or key.startswith(_CHANGEABLE_ON_RESUME):
            OmegaConf.update(stored, key, OmegaConf.select(config, key), merge=False)
        elif (
            key != "resume"
            and override not in record.overrides
            and record.choices.get(key) != value
        ):
            raise UserError(
                f"A resumed run keeps its settings. Drop {override}, or start a new run."
            )
    return folder, record, stored


def _started(config: DictConfig, hydra_config: Any) -> tuple[RunFolder, Record]:
    """Hydra's folder for this job, and the record of the same job if it began there earlier."""
    folder = RunFolder(Path(hydra_config.runtime.output_dir))
    record, settings = folder.record(), _essentials(config)
    sweeping = hydra_config.mode == RunMode.MULTIRUN
    if record is None:
        choices = {
            k: v for k, v in hydra_config.runtime.choices.items() if not k.startswith("hydra/")
        }
        overrides = list(hydra_config.overrides.task)
        name, group = (
            f"{choices['encoder']}-{choices['attention']}-{choices['data']}-seed{config.seed}",
            None,
        )
        if sweeping:
            sweep = Path(hydra_config.sweep.dir).resolve()
            common: Any = OmegaConf.load(sweep / "multirun.yaml")
            name = " ".join(o for o in overrides if o not in common.hydra.overrides.task) or name
            group = sweep.name
        return folder, Record(
            config.seed, choices, overrides, settings, uuid4().hex[:8], name, group
        )
    if (record.seed, record.settings) != (config.seed, settings) or (
        record.status == "finished" and not sweeping
    ):
        raise UserError(
            f"{folder.path} already holds a run ({record.status}). Choose another folder, or "
            f"continue that run with resume={folder.path}"
        )
    return folder, record


def train(config: DictConfig, hydra_config: Any) -> dict[str, float]:
    """Run the job that Hydra composed, continue it, or find that it has finished."""
    from lightning_attnsent.reporting.terminal import say
    from lightning_attnsent.training.run import run
    from lightning_attnsent.training.settings import parse

    for key in _PATHS:  # so that the run can be resumed from anywhere
        if (path := OmegaConf.select(config, key)) is not None:
            OmegaConf.update(config, key, str(Path(str(path)).expanduser().resolve()))
    if config.resume is not None:
        folder, record, config = _resumed(config, list(hydra_config.overrides.task))
    else:
        folder, record = _started(config, hydra_config)
    if record.status == "finished" and record.settings == _essentials(config):
        say(f"Already finished: {folder.path}")
        return folder.metrics()
    record.settings = _essentials(config)
    try:
        return run(parse(_plain(config)), folder, record, OmegaConf.to_yaml(config))
    except (KeyboardInterrupt, SystemExit):
        if folder.config.exists():
            say(f"Interrupted. To continue: python train.py resume={folder.path}")
        raise SystemExit(130) from None
    except Exception as error:
        if hydra_config.mode == RunMode.MULTIRUN and folder.record() is None:
            record.status, record.error = "failed", str(error)
            folder.save(record)
        raise


def job(config: DictConfig) -> dict[str, float] | None:
    """A run's metrics. In a sweep, a failed or pruned job gives None and the others go on."""
    hydra_config = HydraConfig.get()
    sweeping = hydra_config.mode == RunMode.MULTIRUN
    prepare_process()
    try:
        return train(config, hydra_config)
    except Pruned:
        return None
    except Exception as error:
        # Hydra would add its own lines to the message, and stop a sweep.
        print(
            f"Error: {error}" if isinstance(error, UserError) else traceback.format_exc(),
            file=sys.stderr,
        )
        if sweeping:
            return None
        raise SystemExit(1) from None
    finally:
        with suppress(OSError):
            Path(hydra_config.runtime.output_dir).rmdir()  # if nothing was written there


def main() -> None:
    hydra.main("pkg://lightning_attnsent.conf", "config", version_base="1.3")(job)()
