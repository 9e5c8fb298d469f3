"""What makes two runs the same: every setting and every file that can change the result."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import BEST_CHECKPOINT, digest, key_of

RELEASE = 2  # rises when the same settings begin to train another model
LABELLED_PATHS = ("data.path", "data.val_path", "data.test_path")
PATHS = (*LABELLED_PATHS, "data.unlabelled_path", "embedding.path", "general_path")
_TEACHERS_ENCODER = "distillation.trained_first.contextual.embedding.name"
NAMES_OR_PATHS = ("embedding.name", "teacher", "init", _TEACHERS_ENCODER)
COSMETIC = (
    *("hydra.", "logger.", "report.", "callbacks.pruning.", "resume", "general_path"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps"),
)
# A record holds these beside its settings: seed, fold, a digest of the rows, and the device used.
_RECORDED_APART = ("seed", "data.split.fold", *LABELLED_PATHS, "trainer.accelerator")


def plain(config: DictConfig) -> Any:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(str(error)) from error


def split_override(override: str) -> tuple[str, str]:
    """Its key, without Hydra's prefixes, and its value."""
    key, _, value = override.lstrip("+~").partition("=")
    return key, value


def make_paths_absolute(config: DictConfig) -> None:
    """So that a run can be resumed from any folder."""
    for key, paths in _input_paths(config).items():
        absolute = [str(path.resolve()) for path in paths]
        several = OmegaConf.is_list(OmegaConf.select(config, key))
        OmegaConf.update(config, key, absolute if several else absolute[0])


def comparable_settings(config: DictConfig) -> dict[str, Any]:
    """Flat, and equal for runs that differ at most in their seed, fold and labelled rows."""
    settings = {
        key: value
        for key, value in _flat(plain(config))
        if key not in _RECORDED_APART and not key.startswith((*COSMETIC, "data.source."))
    }
    contents = {
        f"{key}.content": _content(paths)
        for key, paths in _input_paths(config).items()
        if key not in (*LABELLED_PATHS, *COSMETIC)
    }
    return settings | contents | {"release": RELEASE}


def fingerprint(config: DictConfig) -> str:
    """The same for two jobs that would give the same result, however they were typed."""
    flat = _flat(OmegaConf.to_container(config))
    settings = {key: value for key, value in flat if not key.startswith(COSMETIC)}
    contents = {key: _content(paths) for key, paths in _input_paths(config).items()}
    return digest([json.dumps([RELEASE, settings, contents], sort_keys=True, default=str)])[:8]


def _input_paths(config: DictConfig) -> dict[str, list[Path]]:
    """The files and folders that the config names, by key."""
    found = {}
    for key in (*PATHS, *NAMES_OR_PATHS):
        if (value := OmegaConf.select(config, key)) is not None:
            names = value if OmegaConf.is_list(value) else [value]
            paths = [Path(str(name)).expanduser() for name in names]
            reserved = (key, value) in (("teacher", "contextual"), ("init", "general"))
            if paths and not reserved and (key in PATHS or all(map(os.path.exists, paths))):
                found[key] = paths
    return found


def _content(paths: list[Path]) -> str:
    """A run's folder counts by its model."""
    present = [path for path in paths if os.path.exists(path)]  # noqa: PTH110, never raises
    files = [p / BEST_CHECKPOINT if (p / BEST_CHECKPOINT).exists() else p for p in present]
    return key_of(files)[:8]


def _flat(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
