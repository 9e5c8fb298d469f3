"""Hydra's config groups, shipped as `lightning_attnsent.conf`: the one source of defaults."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf


def read(name: str) -> Any:
    """One file, such as `config` or `tokenizer/words`, as plain values and without composing."""
    return OmegaConf.to_container(OmegaConf.load(Path(__file__).parent / f"{name}.yaml"))
