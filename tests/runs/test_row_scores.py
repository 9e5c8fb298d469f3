import numpy as np
import pytest

from lightning_attnsent.metrics import Outcome
from lightning_attnsent.runs.row_scores import METRICS

LABELS = ["1", "2", "5"]


def outcome(rng, rows=400):
    targets = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    odds = np.exp(rng.normal(size=(rows, 3)) + 1.5 * np.eye(3)[targets]).round(1) + 0.1  # with ties
    return Outcome(odds / odds.sum(axis=1, keepdims=True), odds.argmax(axis=1), targets, LABELS)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.key)
def test_rows_give_the_metric_and_its_spread_over_test_sets(metric):
    rng = np.random.default_rng(0)
    one = outcome(rng)
    assert metric.by_row(one).mean() == pytest.approx(one.scores()[metric.key])
    scores = np.array([metric.by_row(outcome(rng)) for _ in range(400)])
    standard_error = np.sqrt(scores.var(axis=1).mean() / scores.shape[1])
    assert standard_error == pytest.approx(scores.mean(axis=1).std(), rel=0.1)
