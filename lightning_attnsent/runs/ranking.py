"""The settings tried on one data set, ranked on validation rows and tested against the leader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from lightning_attnsent.runs import significance
from lightning_attnsent.runs.reading import FinishedRun, name_groups
from lightning_attnsent.runs.row_scores import Metric, find_metric
from lightning_attnsent.runs.significance import Difference, Result, ResultsBySeed
from lightning_attnsent.storage import BEST_CHECKPOINT


@dataclass(frozen=True)
class Entry:
    """One setting. Scores are means over its runs, and None where there is nothing to show.

    `seeds`, `folds` and `runs` have an item for each run. The fields from `val_score` to `verdict`
    are about the leaderboard's metric: `difference` is the test score minus the first entry's, and
    `p_value` is adjusted for multiple comparisons. `verdict` is `leader` (`reference` if
    unranked), `worse`, `better`, `no clear difference` or `untested`.
    """

    name: str
    seeds: list[int]
    folds: list[int | None]
    runs: list[Path]
    val_score: float | None
    test_score: float | None
    test_std: float | None
    test_interval: tuple[float, float] | None
    difference: float | None
    p_value: float | None
    seeds_can_settle: bool
    verdict: str
    val_accuracy: float | None
    test_accuracy: float | None
    test_macro_f1: float | None
    parameters: float | None
    train_seconds: float | None
    comprehensiveness: float | None
    comprehensiveness_random: float | None
    best_checkpoint: Path


def rank(groups: list[list[FinishedRun]], metric: Metric) -> list[Entry]:
    """An entry for each setting, the best on validation rows first."""
    named = zip(name_groups(groups), groups, strict=True)
    ranked = sorted(named, key=lambda pair: (_badness(pair[1], metric), pair[0]))
    results = [_results(runs, metric) for _, runs in ranked]
    tests = significance.against_first(results)
    entries = [
        _entry(name, runs, results[place], tests.get(place), metric)
        for place, (name, runs) in enumerate(ranked)
    ]
    verdict = "reference" if entries[0].val_score is None else "leader"
    return [replace(entries[0], verdict=verdict), *entries[1:]]


def hide_all_but_the_winner(trials: list[list[FinishedRun]]) -> list[list[FinishedRun]]:
    """A search's trials without their test scores, apart from the best by its objective.

    Choosing among many trials by test scores would make the chosen one's score too good.
    """
    objective = find_metric(trials[0][0].record.search_metric or "")

    def badness(
        runs: list[FinishedRun],
    ) -> tuple[float, bool]:  # a tie goes to the trial that was tested
        return _badness(runs, objective)[0], runs[0].predictions is None

    winner = min(trials, key=badness)
    return [runs if runs is winner else [without_test(run) for run in runs] for runs in trials]


def without_test(run: FinishedRun) -> FinishedRun:
    on_test_rows = ("test/", "faithfulness/")
    metrics = {key: value for key, value in run.metrics.items() if not key.startswith(on_test_rows)}
    return replace(run, metrics=metrics, predictions=None)


def _results(runs: list[FinishedRun], metric: Metric) -> ResultsBySeed:
    """Empty unless every run has what it takes to score each test row."""
    results = {}
    for run in runs:
        rows = run.predictions
        if rows is None or run.score(f"test/{metric.key}") is None:
            return {}
        if metric.needs_probabilities and not rows.probabilities.size:
            return {}
        fitted = int(run.metrics["rows/train"] + run.metrics["rows/val"])
        results[run.seed_and_fold] = Result(run.record.test_rows, metric.by_row(rows), fitted)
    return results


def _entry(
    name: str,
    runs: list[FinishedRun],
    results: ResultsBySeed,
    test: Difference | None,
    metric: Metric,
) -> Entry:
    scores = _scores(runs, f"test/{metric.key}")
    best = min(runs, key=lambda run: _badness([run], metric))
    return Entry(
        name=name,
        seeds=[run.record.seed for run in runs],
        folds=[run.record.fold for run in runs],
        runs=[run.folder for run in runs],
        val_score=_mean(runs, f"val/{metric.key}"),
        test_score=fmean(scores) if scores else None,
        test_std=stdev(scores) if len(scores) > 1 else None,
        test_interval=_interval(runs, results, metric) if results else None,
        difference=test.size if test else None,
        p_value=test.p_value if test else None,
        seeds_can_settle=test.seeds_can_settle if test else True,
        verdict=_verdict(test, metric),
        val_accuracy=None if best.teacher_labelled("val") else _mean(runs, "val/accuracy"),
        test_accuracy=None if best.teacher_labelled("test") else _mean(runs, "test/accuracy"),
        test_macro_f1=_mean(runs, "test/macro_f1"),
        parameters=_mean(runs, "parameters"),
        train_seconds=_mean(runs, "train/seconds"),
        comprehensiveness=_mean(runs, "faithfulness/comprehensiveness"),
        comprehensiveness_random=_mean(runs, "faithfulness/comprehensiveness_random"),
        best_checkpoint=best.folder / BEST_CHECKPOINT,
    )


def _interval(
    runs: list[FinishedRun], results: ResultsBySeed, metric: Metric
) -> tuple[float, float]:
    low, high = (runs[0].score(f"test/{metric.key}_{end}") for end in ("low", "high"))
    if len(runs) == 1 and low is not None and high is not None:  # as in the run's own report
        return low, high
    estimate = significance.mean_score(results)
    low, high = estimate.mean - estimate.margin, estimate.mean + estimate.margin
    return max(low, 0.0), high if metric.lower_is_better else min(high, 1.0)


def _verdict(test: Difference | None, metric: Metric) -> str:
    if test is None:
        return "untested"
    if test.p_value >= significance.ALPHA:
        return "no clear difference"
    return "better" if (test.size < 0) == metric.lower_is_better else "worse"


def _badness(runs: Sequence[FinishedRun], metric: Metric) -> tuple[float, float]:
    """Sorts the best validation score first, ties by loss, and runs without one last."""
    score = _mean(runs, f"val/{metric.key}")
    if score is None:
        return float("inf"), 0.0
    score = round(score, 9)  # so that a tie does not hang on the order of a sum
    return score if metric.lower_is_better else -score, _mean(runs, "val/loss") or 0.0


def _scores(runs: Sequence[FinishedRun], key: str) -> list[float]:
    return [score for run in runs if (score := run.score(key)) is not None]


def _mean(runs: Sequence[FinishedRun], key: str) -> float | None:
    return fmean(scores) if (scores := _scores(runs, key)) else None
