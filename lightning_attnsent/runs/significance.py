"""How uncertain a mean test score is, and whether two of them really differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Student's t distribution and its inverse. scipy.stats would double the start-up of `compare`.
from scipy.special import ndtri, stdtr, stdtrit

ALPHA = 0.05


@dataclass(frozen=True)
class Result:
    """One run's test: a digest of its rows, a score for each, and the rows it learned from."""

    test_rows: str
    scores: NDArray[np.float64]
    fitted_rows: int

    @cached_property
    def mean(self) -> float:
        return float(self.scores.mean())


ResultsBySeed = Mapping[tuple[int, int | None], Result]
"""One setting's results, by seed and fold."""


class Estimate(NamedTuple):
    """A mean and its variance. `data_variance` is the part that more seeds would not remove."""

    mean: float
    variance: float
    freedom: float
    data_variance: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(self.freedom, 1 - ALPHA / 2) * self.variance**0.5)

    @property
    def p_value(self) -> float:
        """Two-sided, against a true mean of zero."""
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.variance**0.5))


class Difference(NamedTuple):
    """`seeds_can_settle` says if a difference of this size would be clear with enough seeds."""

    size: float
    p_value: float
    seeds_can_settle: bool


def share_one_test_set(*groups: ResultsBySeed) -> bool:
    return len({result.test_rows for group in groups for result in group.values()}) == 1


def mean_score(group: ResultsBySeed) -> Estimate:
    """With a single run, the variance covers only the sampling of test rows."""
    if share_one_test_set(group):
        return _on_fixed_rows(_row_means(group), [group] if len(group) > 1 else [])
    results = list(group.values())
    return _on_resampled_rows([result.mean for result in results], results)


def difference(first: ResultsBySeed, second: ResultsBySeed) -> Estimate | None:
    """`first` minus `second`. None unless two runs of each were tested on the same rows."""
    if min(len(first), len(second)) < 2:
        return None
    if share_one_test_set(first, second):
        return _on_fixed_rows(_row_means(first) - _row_means(second), [first, second])
    paired = [k for k in first if k in second and first[k].test_rows == second[k].test_rows]
    if len(paired) < 2:
        return None
    differences = [first[key].mean - second[key].mean for key in paired]
    return _on_resampled_rows(differences, [first[key] for key in paired])


def against_first(groups: Sequence[ResultsBySeed]) -> dict[int, Difference]:
    """By position, each testable group's difference from the first, with an adjusted p-value.

    The adjustment covers every pair, not only those reported: the first group is a leader chosen
    on validation rows, and one run's validation rows are other runs' test rows.
    """
    tests = {
        (i, j): estimate
        for i, j in combinations(range(len(groups)), 2)
        if (estimate := difference(groups[j], groups[i]))
    }
    adjusted = holm([estimate.p_value for estimate in tests.values()])
    needed = ndtri(1 - ALPHA / 2 / max(len(tests), 1))  # in standard errors
    return {
        j: Difference(test.mean, p, bool(abs(test.mean) > needed * test.data_variance**0.5))
        for ((i, j), test), p in zip(tests.items(), adjusted, strict=True)
        if i == 0
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, which bounds the chance of any false claim.

    SciPy has none, and statsmodels' would add itself, pandas and patsy to every installation.
    """
    order = np.argsort(p_values)
    steps = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return steps.clip(max=1)[np.argsort(order)].tolist()


def _on_resampled_rows(means: list[float], results: list[Result]) -> Estimate:
    """(1/runs + test rows/training rows) s², as the runs' training rows overlap.

    By Nadeau and Bengio (2003) for random splits, and Bouckaert and Frank (2004) for folds.
    """
    runs = len(means)
    test_rows = sum(len(result.scores) for result in results) / runs
    fitted_rows = sum(result.fitted_rows for result in results) / runs
    # Accuracy moves in whole rows, so a few runs can agree exactly by chance.
    spread = max(float(np.var(means, ddof=1)), test_rows**-2)
    overlap = spread * test_rows / fitted_rows
    return Estimate(float(np.mean(means)), spread / runs + overlap, runs - 1, overlap)


def _on_fixed_rows(scores: NDArray[np.float64], groups: list[ResultsBySeed]) -> Estimate:
    """The variance from sampling test rows plus each group's from seeds, joined as by Welch."""
    rows = len(scores)
    sampling = max(float(scores.var()) / rows, rows**-2)
    parts = [(sampling, max(rows - 1, 1))]
    for group in groups:
        spread = float(np.var([result.mean for result in group.values()], ddof=1))
        parts.append((spread / len(group), len(group) - 1))
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    return Estimate(float(scores.mean()), variance, freedom, sampling)


def _row_means(group: ResultsBySeed) -> NDArray[np.float64]:
    return np.mean([result.scores for result in group.values()], axis=0)
