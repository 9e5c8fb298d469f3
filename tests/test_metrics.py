import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from lightning_attnsent.metrics import Outcome, fit_temperature


@given(rows=st.integers(5, 200), classes=st.integers(2, 5))
def test_scores_equal_those_of_scikit_learn_and_scipy(rows, classes):
    rng = np.random.default_rng(rows)
    counts = rng.integers(1, 4, (rows, classes))  # gives ties
    probabilities, targets = counts / counts.sum(1, keepdims=True), np.arange(rows) % classes
    outcome, predicted = Outcome(probabilities, targets), probabilities.argmax(1)
    scores = outcome.scores()
    interval = binomtest(int((predicted == targets).sum()), rows).proportion_ci(method="wilson")
    assert (outcome.confusion == metrics.confusion_matrix(targets, predicted)).all()
    assert scores["macro_f1"] == pytest.approx(
        metrics.f1_score(targets, predicted, average="macro")
    )
    assert scores["loss"] == pytest.approx(metrics.log_loss(targets, probabilities))
    assert scores["auroc"] == pytest.approx(
        metrics.roc_auc_score(np.eye(classes)[targets], probabilities)
    )
    assert (scores["accuracy_low"], scores["accuracy_high"]) == pytest.approx(interval, abs=1e-6)


def test_calibration_error_weighs_each_bin_by_its_rows():
    probabilities = np.array([[0.1, 0.9]] * 4 + [[0.62, 0.38]])
    scores = Outcome(probabilities, np.array([1, 1, 0, 0, 0])).scores()
    assert scores["ece"] == pytest.approx(0.8 * 0.4 + 0.2 * 0.38)


def test_the_temperature_undoes_overconfidence_and_survives_a_perfect_score():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 3) * 2
    targets = torch.distributions.Categorical(logits=logits).sample()
    assert fit_temperature(3 * logits, targets) == pytest.approx(3, rel=0.05)
    perfect = torch.tensor([[0.0, 4.0], [0.0, -4.0]] * 5)
    assert (perfect / fit_temperature(perfect, perfect.argmax(1))).softmax(1).max() < 0.95
