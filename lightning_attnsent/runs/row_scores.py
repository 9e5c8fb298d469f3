"""The metrics that runs can be compared by, each as a score for every test row.

The mean of the rows' scores is the metric, and their variance gives its standard error. So one
set of intervals and tests serves every metric.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightning_attnsent.errors import UserError
from lightning_attnsent.metrics import Outcome

Scores = NDArray[np.float64]


class Metric(NamedTuple):
    """`key` follows `val/` or `test/` in metrics.json, and `name` is for sentences."""

    key: str
    name: str
    by_row: Callable[[Outcome], Scores]
    lower_is_better: bool = False
    needs_probabilities: bool = False


def _correct(rows: Outcome) -> Scores:
    return (rows.predicted == rows.targets).astype(float)


def _macro_f1(rows: Outcome) -> Scores:
    """F1 is no mean of rows, so a row scores F1 plus its influence on F1 (the delta method)."""
    by_class = []
    for target in np.union1d(rows.targets, rows.predicted):
        actual, named = rows.targets == target, rows.predicted == target
        hits, counts = 2.0 * (actual & named), actual.astype(float) + named
        f1 = hits.mean() / counts.mean()
        by_class.append(f1 + (hits - f1 * counts) / counts.mean())
    return np.mean(by_class, axis=0)


def _auroc(rows: Outcome) -> Scores:
    """Likewise, from the share of the other side that each row is rightly ranked against (DeLong,
    DeLong and Clarke-Pearson, 1988)."""
    by_class = []
    for target in np.unique(rows.targets):
        scores, member = rows.probabilities[:, target], rows.targets == target
        others_below = _share_below(scores[~member], scores)
        members_above = 1 - _share_below(scores[member], scores)
        right = np.where(member, others_below, members_above)
        side = np.where(member, member.mean(), 1 - member.mean())
        area = right[member].mean()
        by_class.append(area + (right - area) / side)
    return np.mean(by_class, axis=0)


def _share_below(values: NDArray[np.floating], limits: NDArray[np.floating]) -> Scores:
    """For each limit, the share of `values` below it. A tie counts half."""
    values = np.sort(values)
    below = values.searchsorted(limits, "left") + values.searchsorted(limits, "right")
    return below / (2 * len(values))


METRICS = [
    Metric("accuracy", "accuracy", _correct),
    Metric("macro_f1", "macro-F1", _macro_f1),
    Metric("auroc", "AUROC", _auroc, needs_probabilities=True),
    Metric("loss", "loss", Outcome.losses, lower_is_better=True, needs_probabilities=True),
    Metric("mean_absolute_error", "mean absolute error", Outcome.distances, lower_is_better=True),
]


def find_metric(wanted: str) -> Metric:
    """By its key, with or without `val/` or `test/`."""
    key = wanted.rpartition("/")[2].lower().replace("-", "_").replace("agreement", "accuracy")
    for metric in METRICS:
        if metric.key == key:
            return metric
    keys = ", ".join(metric.key for metric in METRICS)
    raise UserError(f"There is no metric {wanted}. Choose from {keys}.")
