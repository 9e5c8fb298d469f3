"""Run folders read back, grouped by their settings and named for what differs."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv

from lightning_attnsent.errors import UserError
from lightning_attnsent.runs.significance import Trial


@dataclass(frozen=True)
class Run:
    """A finished run. `settings` holds all that can change its result, apart from the seed."""

    folder: Path
    seed: int
    data: str
    choices: dict[str, str | None]
    overrides: list[str]
    settings: dict[str, Any]
    metrics: dict[str, float]
    trial: Trial


@dataclass(frozen=True)
class LeftOut:
    """A run that is not scored. `status` is its own, `unreadable` or `repeated seed`."""

    folder: Path
    status: str
    detail: str


def read_groups(directory: Path) -> tuple[list[list[Run]], list[LeftOut]]:
    """The finished runs below `directory`, a list per distinct setting, and all the others."""
    folders = sorted(path.parent for path in directory.rglob("run.json"))
    if not folders:
        raise UserError(f"No runs below {directory}. Name a folder that training wrote runs to.")
    groups: dict[str, dict[int, Run]] = defaultdict(dict)
    left_out = []
    for run in map(_read, folders):
        if isinstance(run, LeftOut):
            left_out.append(run)
            continue
        group = groups[json.dumps([run.data, run.settings], sort_keys=True)]
        if group.setdefault(run.seed, run) is not run:
            left_out.append(LeftOut(run.folder, "repeated seed", " ".join(run.overrides)))
    return [[group[seed] for seed in sorted(group)] for group in groups.values()], left_out


def read_predictions(folder: Path, *columns: str) -> pa.Table:
    return csv.read_csv(
        folder / "predictions.csv",
        csv.ReadOptions(block_size=1 << 26),  # a block must hold the longest review
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
        ),
    )


def name_groups(groups: Sequence[Sequence[Run]]) -> list[str]:
    """Short names such as `attention=none optimizer.lr=0.01`.

    A name holds the differing config groups and the differing keys that the user set. Any other
    key usually follows from those, and is added only if it tells more groups apart.
    """
    runs = [group[0] for group in groups]
    if len(runs) == 1:
        return [" ".join(f"{key}={runs[0].choices.get(key)}" for key in ("encoder", "attention"))]
    keys = _differing([run.settings for run in runs])
    owners = {"experiment", *(key.partition(".")[0] for key in keys)}
    typed = {override.partition("=")[0].lstrip("+~") for run in runs for override in run.overrides}
    choices = [key for key in _differing([run.choices for run in runs]) if key in owners]

    names = [
        tuple(f"{key}={run.choices[key]}" for key in choices if run.choices.get(key))
        for run in runs
    ]
    for key in sorted(keys, key=lambda key: key not in typed):
        longer = [
            (*name, f"{key}={_brief(run.settings[key])}") if key in run.settings else name
            for name, run in zip(names, runs, strict=True)
        ]
        if key in typed or len(set(longer)) > len(set(names)):
            names = longer
    return [" ".join(name) or "default" for name in names]


def _read(folder: Path) -> Run | LeftOut:
    try:
        record = json.loads((folder / "run.json").read_bytes())
        if record["status"] != "finished":
            details = [" ".join(record.get("overrides", [])), record.get("error")]
            return LeftOut(folder, record["status"], ": ".join(filter(None, details)))
        metrics = json.loads((folder / "metrics.json").read_bytes())
        label, prediction = read_predictions(folder, "label", "prediction").columns
        if len(label) != metrics["rows/test"]:
            raise ValueError("predictions.csv does not have one row per test row")
        correct = label.to_numpy() == prediction.to_numpy()
        trial = Trial(record["test_rows"], correct, metrics["rows/train"] + metrics["rows/val"])
        fields = {key: record[key] for key in ("seed", "data", "choices", "overrides", "settings")}
        return Run(folder, metrics=metrics, trial=trial, **fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        return LeftOut(folder, "unreadable", f"{type(error).__name__}: {error}")


def _differing(mappings: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return [key for key in keys if len({repr(mapping.get(key, ...)) for mapping in mappings}) > 1]


def _brief(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
