"""Which settings lead, and which of the differences between them are real."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from lightning_attnsent.errors import UserError
from lightning_attnsent.runs import conclusions
from lightning_attnsent.runs.other_file import OtherFile
from lightning_attnsent.runs.ranking import Entry, hide_all_but_the_winner, rank
from lightning_attnsent.runs.reading import FinishedRun, LeftOut, group_runs, read_runs, sort_out
from lightning_attnsent.runs.row_scores import Metric, find_metric


@dataclass(frozen=True)
class Leaderboard:
    """The settings tried on one data set, or in one search, best validation score first."""

    data: str
    metric: str
    metric_name: str
    conclusion: str
    entries: list[Entry]
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    """`input` is the file that the runs were scored on in place of their test rows."""

    directory: Path
    leaderboards: list[Leaderboard]
    left_out: list[LeftOut]
    input: Path | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, default=str)


def compare(
    directory: Path, metric: str | None = None, other: OtherFile | None = None
) -> Comparison:
    """Rank the runs at any depth below `directory`, each data set and each search apart.

    The default `metric` is a search's objective, or else accuracy.
    """
    chosen = find_metric(metric) if metric else None
    runs, left_out = read_runs(directory)
    runs, unusable = sort_out(other.score_all(runs)) if other else (runs, [])
    runs, unmeasured = sort_out([_if_measured(run, chosen) if chosen else run for run in runs])
    if not runs and (unfit := unusable + unmeasured):
        raise UserError(f"No run can be compared. {unfit[0].folder}: {unfit[0].detail}")
    groups, repeats = group_runs(runs)
    left_out = repeats + left_out + unusable + unmeasured

    boards = defaultdict(list)
    for group in groups:
        run = group[0]
        final_model = not run.search and run.predictions is None
        boards[run.record.data, run.search, final_model].append(group)
    titles = [_title(alike[0][0], other) for alike in boards.values()]
    leaderboards = []
    for title, alike in zip(titles, boards.values(), strict=True):
        if titles.count(title) > 1:
            title += f" ({alike[0][0].record.data[:6]})"
        leaderboards.append(_leaderboard(title, alike, chosen, on_test_rows=other is None))
    return Comparison(directory, leaderboards, left_out, other.path if other else None)


def _if_measured(run: FinishedRun, metric: Metric) -> FinishedRun | LeftOut:
    part = "val" if run.predictions is None else "test"
    if run.score(f"{part}/{metric.key}") is not None:
        return run
    reason = f"It has no {metric.name}."
    if metric.key == "mean_absolute_error":
        reason += " That needs ordered labels, such as stars, and a run made after version 0.1.0."
    return LeftOut(run.folder, f"without {metric.name}", reason)


def _title(run: FinishedRun, other: OtherFile | None) -> str:
    title = run.record.data_name
    if run.search:
        title += f" (search {run.search.resolve().name})"
    elif run.predictions is None:
        title += " (no test rows)"
    return f"{other.path.name}, trained on {title}" if other else title


def _leaderboard(
    data: str, groups: list[list[FinishedRun]], chosen: Metric | None, on_test_rows: bool
) -> Leaderboard:
    objective = groups[0][0].record.search_metric
    metric = chosen or find_metric(objective or "accuracy")
    search = bool(objective) and on_test_rows
    if search:
        groups = hide_all_but_the_winner(groups)
    entries = rank(groups, metric)
    runs = [run for group in groups for run in group]
    key, name = metric.key, metric.name
    shown = "test" if any(run.predictions for run in runs) else "val"
    if key == "accuracy" and any(run.teacher_labelled(shown) for run in runs):
        key, name = "agreement", "agreement with the teacher"
    conclusion = conclusions.conclusion(entries, name, data, search)
    notes = conclusions.notes(entries, runs, name, search)
    return Leaderboard(data, key, name, conclusion, entries, notes)
