"""What `init=` means for a job's config: which model it names, and the layers that this fixes."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from omegaconf import DictConfig

import lightning_attnsent.conf as conf
from lightning_attnsent.checkpoint import Spec, load_model
from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.arguments import quoted
from lightning_attnsent.runs.folder import RunFolder
from lightning_attnsent.runs.identity import RELEASE, split_override
from lightning_attnsent.storage import cache_dir, key_of, writing_to_cache

log = logging.getLogger(__name__)

_LAYERS = ("tokenizer", "embedding", "encoder", "attention", "model")


def adopt_layers(config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Put the earlier model's layers into `config`. Returns the earlier run's choices of them."""
    if config.init == "general":
        config.init = str(general_model(config.general_path))
    path = Path(str(config.init)).expanduser()
    card = load_model(path, config.allow).card
    record = RunFolder(path).record() if path.is_dir() else None
    choices = {key: record.choices.get(key) for key in _LAYERS} if record else {}
    for group, spec in {"encoder": card.encoder, "attention": card.attention}.items():
        choices[group] = choices.get(group) or _choice_of(group, spec)
    layers = {"embedding": card.embedding, "encoder": card.encoder, "attention": card.attention}
    for override in overrides:
        key, value = split_override(override)
        group, _, name = key.partition(".")
        earlier = layers.get(group, {}).get(name) if name else choices.get(group)
        same = str(earlier).lower() == value.lower() or (record and override in record.overrides)
        if group in _LAYERS and key != "embedding.frozen" and not same:
            raise UserError(
                f"init= keeps the tokenizer and the layers of {path}. Drop {override}, or init=."
            )
    if "frozen" in card.embedding:
        layers["embedding"] = card.embedding | {"frozen": config.embedding.get("frozen", False)}
    for group, spec in {"tokenizer": {}, **layers}.items():
        config[group] = spec
    if card.evidence and not any(override.startswith("ngram_evidence=") for override in overrides):
        config.ngram_evidence = card.evidence["order"]
    return choices


def _choice_of(group: str, spec: Spec) -> str:
    """The name under which `conf/` offers this kind of layer, or else that of its class."""
    for path in sorted((Path(conf.__file__).parent / group).glob("*.yaml")):
        option = conf.read(f"{group}/{path.stem}")
        if all(option.get(key) == spec.get(key) for key in ("_target_", "bidirectional")):
            return path.stem
    return str(spec["_target_"]).rpartition(".")[2]


def general_model(reviews: str | None) -> Path:
    """The cache's run of `experiment=general`, which is trained now if it has not finished.

    It has a process of its own, so it has a run's folder and can continue after a kill.
    """
    recipe = [RELEASE, conf.read("experiment/general"), conf.read("defaults_for/teacher")]
    folder = RunFolder(cache_dir() / "general" / key_of(recipe))
    with writing_to_cache(), FileLock(f"{folder.path}.lock"):
        if (record := folder.record()) and record.status == "finished":
            return folder.path
        log.warning(
            f"Building the general model in {folder.path}. This happens once, and takes about 25 "
            "minutes of one recent core. If it is interrupted, the same command continues."
        )
        overrides = [
            "experiment=general",
            "logger=none",
            f"hydra.run.dir={quoted(str(folder.path))}",
        ]
        overrides += [f"data.path={quoted(reviews)}"] if reviews else []
        main = "from lightning_attnsent.integrations.app import main; main()"
        if subprocess.run([sys.executable, "-c", main, *overrides], check=False).returncode:
            raise UserError(
                "The general model could not be built; the cause is above. A copy of IMDB's "
                "archive can be named with general_path=aclImdb_v1.tar.gz"
            )
    return folder.path
