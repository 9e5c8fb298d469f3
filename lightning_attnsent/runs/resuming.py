"""Which run a job means: a new one, or one that began earlier."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig, OmegaConf

from lightning_attnsent.errors import UserError
from lightning_attnsent.runs.folder import Record, RunFolder
from lightning_attnsent.runs.identity import COSMETIC, PATHS, split_override

_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "precision")
_CHANGEABLE = ("trainer.", "logger.", "report.", "fast_kernels", *PATHS)


class Run(NamedTuple):
    folder: RunFolder
    record: Record
    config: DictConfig


def resume(config: DictConfig, overrides: Sequence[str]) -> Run:
    """The run that `config.resume` names, under those overrides that it can take."""
    path = Path(str(config.resume)).expanduser().resolve()
    folder = RunFolder(path.parents[1] if path.suffix == ".ckpt" else path)
    record = folder.record()
    if record is None or not folder.config.exists():
        raise UserError(f"resume={config.resume} holds no run that began training. Start it anew.")
    stored = folder.stored_config()
    stored.callbacks.pop("pruning", None)  # its search is not running
    for override in _apply_changeable(stored, config, overrides):
        key, value = split_override(override)
        if not (
            key == "resume" or override in record.overrides or record.choices.get(key) == value
        ):
            raise UserError(
                f"A resumed run keeps its settings. Drop {override}, or start a new run."
            )
    return Run(folder, record, stored)


def start(folder: RunFolder, new: Record, config: DictConfig) -> Run:
    """A new run, or the same job's earlier run if that is what the folder holds."""
    record = folder.record()
    if record is None:
        folder.require_free()
        return Run(folder, new, config)
    if not _same_job(record, new) or (record.status == "finished" and not new.group):
        raise UserError(
            f"{folder.path} already holds a run ({record.status}). Choose another folder, or "
            f"continue that run with {folder.resume_argument}"
        )
    if not folder.config.exists():  # it failed before it began to train
        return Run(folder, new, config)
    if record.release == new.release:
        return Run(folder, record, config)
    stored = folder.stored_config()  # an earlier release's run keeps that release's defaults
    _apply_changeable(stored, config, new.overrides)
    return Run(folder, record, stored)


def earlier_folder(sweep: Path, overrides: Sequence[str], suffix: str) -> Path | None:
    """A job's folder in a repeated sweep: the one that ends in `suffix`, its fingerprint, or else
    one of format 1, whose fingerprint was derived in another way."""
    if found := sorted(sweep.glob(f"*{suffix}")):
        return found[0]
    for path in sorted(sweep.glob("*/run.json")):
        try:
            record = RunFolder(path.parent).record()
        except UserError:
            continue
        if record and record.release == 1 and _typed(record.overrides) == _typed(overrides):
            return path.parent
    return None


def _same_job(old: Record, new: Record) -> bool:
    """Defaults differ between releases, so there only what was typed can be compared."""
    if old.release != new.release:
        return _typed(old.overrides) == _typed(new.overrides)
    return (old.seed, old.fold) == (new.seed, new.fold) and old.asked_for == new.asked_for


def _typed(overrides: Sequence[str]) -> dict[str, str]:
    pairs = (
        pair for pair in map(split_override, overrides) if not f"{pair[0]}.".startswith(COSMETIC)
    )
    return {"seed": "0"} | dict(pairs)


def _apply_changeable(
    stored: DictConfig, config: DictConfig, overrides: Sequence[str]
) -> list[str]:
    """Copy into `stored` what may change when a run continues. Returns the other overrides."""
    others = []
    for override in overrides:
        key = split_override(override)[0]
        if key == "trainer":
            stored.trainer.update({name: config.trainer[name] for name in _HARDWARE})
        elif key == "logger" or key.startswith(_CHANGEABLE):
            OmegaConf.update(stored, key, OmegaConf.select(config, key), merge=False)
        else:
            others.append(override)
    return others
