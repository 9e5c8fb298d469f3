"""Run folders read back, grouped by their settings and named for what differs."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lightning_attnsent.errors import UserError
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.runs.folder import Record, RunFolder
from lightning_attnsent.runs.identity import split_override
from lightning_attnsent.tables.writers import read_back


@dataclass(frozen=True)
class FinishedRun:
    """A finished run. It has no `predictions` if it was not tested."""

    folder: Path
    record: Record
    metrics: dict[str, float]
    predictions: Outcome | None

    @property
    def seed_and_fold(self) -> tuple[int, int | None]:
        return self.record.seed, self.record.fold

    @property
    def search(self) -> Path | None:
        """The folder of the search in which this run is a trial."""
        return self.folder.parent if self.record.search_metric else None

    def teacher_labelled(self, part: str) -> bool:
        """Whether the labels of the `val` or `test` rows are only a teacher's predictions."""
        return f"{part}/agreement" in self.metrics and f"{part}/accuracy" not in self.metrics

    def score(self, key: str) -> float | None:
        """A figure of metrics.json. On a teacher's labels, agreement stands in for accuracy."""
        return self.metrics.get(key, self.metrics.get(key.replace("accuracy", "agreement")))


@dataclass(frozen=True)
class LeftOut:
    """A run that is not scored. `status` is its own, or a reason such as `unreadable`."""

    folder: Path
    status: str
    detail: str


def read_runs(directory: Path) -> tuple[list[FinishedRun], list[LeftOut]]:
    """The finished runs at any depth below `directory`, and all the others."""
    folders = sorted(path.parent for path in directory.rglob("run.json"))
    if not folders:
        raise UserError(f"No runs below {directory}. Name a folder that training wrote runs to.")
    return sort_out([_read(folder) for folder in folders])


def sort_out(found: list[FinishedRun | LeftOut]) -> tuple[list[FinishedRun], list[LeftOut]]:
    finished = [run for run in found if isinstance(run, FinishedRun)]
    return finished, [run for run in found if isinstance(run, LeftOut)]


def group_runs(runs: Iterable[FinishedRun]) -> tuple[list[list[FinishedRun]], list[LeftOut]]:
    """A list for each distinct setting, and the runs that only repeat another."""
    groups: dict[str, dict[tuple[int, int | None], FinishedRun]] = defaultdict(dict)
    repeats = []
    for run in sorted(runs, key=lambda run: run.predictions is None):  # keep the tested one
        record = run.record
        group = groups[json.dumps([record.data, record.settings, str(run.search)], sort_keys=True)]
        if group.setdefault(run.seed_and_fold, run) is not run:
            repeats.append(LeftOut(run.folder, "repeated seed", " ".join(record.overrides)))
    return [[group[key] for key in sorted(group)] for group in groups.values()], repeats


def name_groups(groups: Sequence[Sequence[FinishedRun]]) -> list[str]:
    """Short names such as `attention=none optimizer.lr=0.01`.

    A name holds the differing config groups and the differing keys that the user set. Any other
    key usually follows from those, and is added only if it tells more groups apart.
    """
    runs = [group[0].record for group in groups]
    if len(runs) == 1:
        return [" ".join(f"{key}={runs[0].choices.get(key)}" for key in ("encoder", "attention"))]
    keys = _differing([run.settings for run in runs])
    owners = {"experiment", *(key.partition(".")[0] for key in keys)}
    typed = {split_override(override)[0] for run in runs for override in run.overrides}
    typed.add("release")  # runs of different training code differ in more than any other key says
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


def _read(folder: Path) -> FinishedRun | LeftOut:
    try:
        record = RunFolder(folder).record()
        if record is None:
            raise ValueError("run.json has just been removed")
        if record.status != "finished":
            details = [" ".join(record.overrides), record.error]
            return LeftOut(folder, record.status, ": ".join(filter(None, details)))
        metrics = RunFolder(folder).metrics()
        if not any(key.startswith("test/") for key in metrics):
            return FinishedRun(folder, record, metrics, None)
        predictions = _read_predictions(RunFolder(folder).predictions)
        if len(predictions.targets) != metrics["rows/test"]:
            raise ValueError("predictions.csv does not have one row per test row")
        return FinishedRun(folder, record, metrics, predictions)
    except (UserError, OSError, ValueError, KeyError, TypeError) as error:
        return LeftOut(folder, "unreadable", f"{type(error).__name__}: {error}")


def _read_predictions(path: Path) -> Outcome:
    """The first release wrote no probabilities, so those of its runs are an empty array."""
    with path.open(encoding="utf-8", newline="") as file:
        columns = [name for name in next(csv.reader(file), []) if name.startswith("probability_")]
    truths, predictions, *probabilities = read_back(path, "label", "prediction", *columns)
    labels = [name.removeprefix("probability_") for name in columns]
    labels = labels or sorted({*truths, *predictions})
    position = {label: index for index, label in enumerate(labels)}
    return Outcome(
        probabilities=np.array(probabilities, dtype=float).T,
        predicted=np.array([position[label] for label in predictions]),
        targets=np.array([position[label] for label in truths]),
        labels=labels,
    )


def _differing(mappings: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return [key for key in keys if len({repr(mapping.get(key, ...)) for mapping in mappings}) > 1]


def _brief(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
