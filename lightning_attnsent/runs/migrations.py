"""Bringing the record and the config of a run of format 1 up to date. No file is changed."""

import re
from pathlib import Path
from typing import Any

import lightning_attnsent.conf as conf

_MOVED = {  # modules and classes, within this package
    "data.vocabulary.": "text.vocabulary.",
    "data.pretrained.": "text.pretrained.",
    "data.torchtext_support.": "integrations.torchtext.",
    "sweeps.pruning.": "integrations.pruning.",
    "data.sources.Imdb": "data.published.Imdb",
    "data.sources.UciSentences": "data.published.UciSentences",
    "data.sources.YelpReviews": "data.published.YelpReviews",
}


def migrate_record(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`release` keeps such a run apart from later ones: its loss weighed all classes equally."""
    typed = dict(override.partition("=")[::2] for override in record["overrides"])
    name = record["choices"].get("data") or ""
    if name == "file" and "data.path" in typed:
        name = Path(typed["data.path"].strip("'\"")).name.partition(".")[0]
    return record | {
        "format": 2,
        "settings": with_current_targets(record["settings"]) | {"release": 1},
        "data_name": name,
        "search_metric": _objective(folder.parent) if record["choices"].get("sweep") else None,
    }


def _objective(sweep: Path) -> str:
    """Format 1 stored it only in the study's journal. Without that, its default stands in."""
    journal = sweep / "study.log"
    found = journal.exists() and re.search(rb'"question":\["\w+","([\w/]+)"', journal.read_bytes())
    return found[1].decode() if found else "val/loss"


def with_current_targets(node: Any, key: str = "") -> Any:
    """A config, nested or flat, with each `_target_` under its present name."""
    if isinstance(node, dict):
        return {name: with_current_targets(value, str(name)) for name, value in node.items()}
    if key.endswith("_target_"):
        for old, new in _MOVED.items():
            node = node.replace(f"lightning_attnsent.{old}", f"lightning_attnsent.{new}")
    return node


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """A general setting that did not exist yet gets its default, which switches it off."""
    defaults = conf.read("config")
    del defaults["defaults"], defaults["hydra"]
    config = defaults | with_current_targets(config)
    config["data"]["split"] = defaults["data"]["split"] | config["data"]["split"]
    config["report"] = defaults["report"] | config["report"]
    return config
