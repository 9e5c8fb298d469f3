"""How uncertain a mean test accuracy is, and whether two of them really differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

ALPHA = 0.05


@dataclass(frozen=True)
class Trial:
    """One seed's test: a digest of its rows, which it got right, and the rows it learned from."""

    test_rows: str
    correct: NDArray[np.bool_]
    fitted_rows: int

    @cached_property
    def accuracy(self) -> float:
        return float(self.correct.mean())


Trials = Mapping[int, Trial]
"""One setting's trials, by seed."""


class Estimate(NamedTuple):
    """A mean, its variance, and the degrees of freedom of that variance."""

    mean: float
    variance: float
    freedom: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(self.freedom, 1 - ALPHA / 2) * self.variance**0.5)

    @property
    def p_value(self) -> float:
        """Two-sided, against a true mean of zero."""
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.variance**0.5))


def share_one_test_set(*groups: Trials) -> bool:
    return len({trial.test_rows for group in groups for trial in group.values()}) == 1


def accuracy(group: Trials) -> Estimate | None:
    """The mean accuracy. None with one seed, which says nothing of training noise."""
    if len(group) < 2:
        return None
    if share_one_test_set(group):
        return _on_fixed_rows(_row_means(group), [group])
    trials = list(group.values())
    return _on_resampled_rows([trial.accuracy for trial in trials], trials[0])


def difference(first: Trials, second: Trials) -> Estimate | None:
    """`first` minus `second`. None unless two seeds of each were tested on the same rows."""
    if min(len(first), len(second)) < 2:
        return None
    if share_one_test_set(first, second):
        return _on_fixed_rows(_row_means(first) - _row_means(second), [first, second])
    pairs = [
        (trial, second[seed])
        for seed, trial in first.items()
        if seed in second and second[seed].test_rows == trial.test_rows
    ]
    if len(pairs) < 2:
        return None
    return _on_resampled_rows([a.accuracy - b.accuracy for a, b in pairs], pairs[0][0])


def against_first(groups: Sequence[Trials]) -> dict[int, tuple[float, float]]:
    """By position, each testable group's difference from the first, and its adjusted p-value.

    The adjustment covers every pair, not only those reported: the first group is a leader chosen
    on validation rows, and one seed's validation rows are other seeds' test rows.
    """
    tests = {
        (i, j): estimate
        for i, j in combinations(range(len(groups)), 2)
        if (estimate := difference(groups[j], groups[i]))
    }
    adjusted = holm([estimate.p_value for estimate in tests.values()])
    return {j: (tests[i, j].mean, p) for (i, j), p in zip(tests, adjusted, strict=True) if i == 0}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, which bounds the chance of any false claim."""
    order = np.argsort(p_values)
    steps = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return steps.clip(max=1)[np.argsort(order)].tolist()


def _on_resampled_rows(scores: list[float], trial: Trial) -> Estimate:
    """Nadeau and Bengio's (1/seeds + test rows/training rows) s², as the splits overlap."""
    seeds, rows = len(scores), len(trial.correct)
    # Accuracy moves in whole rows, so a few seeds can agree exactly by chance.
    spread = max(float(np.var(scores, ddof=1)), rows**-2)
    variance = spread * (1 / seeds + rows / trial.fitted_rows)
    return Estimate(float(np.mean(scores)), variance, seeds - 1)


def _on_fixed_rows(scores: NDArray[np.float64], groups: list[Trials]) -> Estimate:
    """The variance from sampling test rows plus each group's from seeds, joined as by Welch."""
    rows = len(scores)
    parts = [(max(float(scores.var()) / rows, rows**-2), max(rows - 1, 1))]
    for group in groups:
        spread = float(np.var([trial.accuracy for trial in group.values()], ddof=1))
        parts.append((spread / len(group), len(group) - 1))
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    return Estimate(float(scores.mean()), variance, freedom)


def _row_means(group: Trials) -> NDArray[np.float64]:
    return np.mean([trial.correct for trial in group.values()], axis=0)
