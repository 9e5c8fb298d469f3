"""Which settings lead, and which of the differences between them are real."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev

from lightning_attnsent.runs import significance
from lightning_attnsent.runs.reading import LeftOut, Run, name_groups, read_groups
from lightning_attnsent.storage import BEST_CHECKPOINT


@dataclass(frozen=True)
class Entry:
    """One setting. Scores are means over its seeds, and None where nothing was measured.

    `difference` is its test accuracy minus the first entry's, and `p_value` is adjusted for
    multiple comparisons. `verdict` is `leader` (`reference` if unranked), `worse`, `better`,
    `no clear difference` or `untested`.
    """

    name: str
    seeds: list[int]
    val_accuracy: float | None
    test_accuracy: float
    test_std: float | None
    test_interval: tuple[float, float]
    test_macro_f1: float | None
    difference: float | None
    p_value: float | None
    verdict: str
    parameters: float | None
    train_seconds: float | None
    comprehensiveness: float | None
    comprehensiveness_random: float | None
    best_checkpoint: Path
    runs: list[Path]


@dataclass(frozen=True)
class Leaderboard:
    """The settings tried on one data set, best validation score first."""

    data: str
    entries: list[Entry]
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    directory: Path
    leaderboards: list[Leaderboard]
    left_out: list[LeftOut]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, default=str)


def compare(directory: Path) -> Comparison:
    """Rank the runs at any depth below `directory`, each data set apart."""
    groups, left_out = read_groups(directory)
    by_data = defaultdict(list)
    for group in groups:
        by_data[group[0].data].append(group)
    titles = [str(alike[0][0].choices.get("data")) for alike in by_data.values()]
    leaderboards = [
        _leaderboard(title if titles.count(title) == 1 else f"{title} ({digest[:6]})", alike)
        for title, (digest, alike) in zip(titles, by_data.items(), strict=True)
    ]
    return Comparison(directory, leaderboards, left_out)


def _leaderboard(data: str, groups: list[list[Run]]) -> Leaderboard:
    named = zip(name_groups(groups), groups, strict=True)
    ranked = sorted(named, key=lambda pair: (_rank(pair[1]), pair[0]))
    trials = [{run.seed: run.trial for run in runs} for _, runs in ranked]
    tests = significance.against_first(trials)
    entries = [
        _entry(name, runs, tests.get(place), first=place == 0)
        for place, (name, runs) in enumerate(ranked)
    ]
    return Leaderboard(data, entries, _notes(entries, significance.share_one_test_set(*trials)))


def _entry(name: str, runs: list[Run], test: tuple[float, float] | None, first: bool) -> Entry:
    scores = [run.trial.accuracy for run in runs]
    validation = _mean(runs, "val/accuracy")
    if mean := significance.accuracy({run.seed: run.trial for run in runs}):
        interval = max(mean.mean - mean.margin, 0.0), min(mean.mean + mean.margin, 1.0)
    else:
        interval = runs[0].metrics["test/accuracy_low"], runs[0].metrics["test/accuracy_high"]
    if first:
        verdict = "reference" if validation is None else "leader"
    elif test is None:
        verdict = "untested"
    elif test[1] < significance.ALPHA:
        verdict = "better" if test[0] > 0 else "worse"
    else:
        verdict = "no clear difference"
    return Entry(
        name=name,
        seeds=[run.seed for run in runs],
        val_accuracy=validation,
        test_accuracy=fmean(scores),
        test_std=stdev(scores) if len(scores) > 1 else None,
        test_interval=interval,
        test_macro_f1=_mean(runs, "test/macro_f1"),
        difference=test[0] if test else None,
        p_value=test[1] if test else None,
        verdict=verdict,
        parameters=_mean(runs, "parameters"),
        train_seconds=_mean(runs, "train/seconds"),
        comprehensiveness=_mean(runs, "faithfulness/comprehensiveness"),
        comprehensiveness_random=_mean(runs, "faithfulness/comprehensiveness_random"),
        best_checkpoint=min(runs, key=lambda run: _rank([run])).folder / BEST_CHECKPOINT,
        runs=[run.folder for run in runs],
    )


def _notes(entries: list[Entry], one_test_set: bool) -> list[str]:
    verdicts = {entry.verdict for entry in entries}
    unranked = any(entry.val_accuracy is None for entry in entries)
    tested = any(entry.p_value is not None for entry in entries)
    sentences = {
        "Ranked by validation accuracy, never by test.": "leader" in verdicts,
        "Settings with no validation rows are not ranked: they stand in name order.": unranked,
        "All runs share one test set: intervals and p-values allow for both the seeds and the "
        "sampling of test rows, with Holm's adjustment over all pairs.": tested and one_test_set,
        "Splits are resampled by seed: intervals and paired t-tests allow for their overlap "
        "(Nadeau-Bengio), with Holm's adjustment over all pairs.": tested and not one_test_set,
        "'No clear difference' is no proof of equality.": "no clear difference" in verdicts,
        "With one seed, training noise is unknown, and the interval covers only the sampling of "
        "test rows.": any(len(entry.seeds) == 1 for entry in entries),
        "A test needs two or more seeds of both settings on the same test rows: "
        "add seed=0,1,2,3,4 to the sweep.": "untested" in verdicts,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _rank(runs: Sequence[Run]) -> tuple[float, float]:
    """Sorts the best validation accuracy first and ties by loss."""
    accuracy = _mean(runs, "val/accuracy")
    if accuracy is None:
        return 1.0, 0.0
    # Rounded, so that a tie does not hang on the order of a sum.
    return -round(accuracy, 6), _mean(runs, "val/loss") or 0.0


def _mean(runs: Sequence[Run], key: str) -> float | None:
    values = [run.metrics[key] for run in runs if key in run.metrics]
    return fmean(values) if values else None
