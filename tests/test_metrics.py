import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from lightning_attnsent.metrics import Outcome, class_positions


def outcome_of(probabilities, targets, labels="abcde"):
    probabilities = np.array(probabilities)
    labels = list(labels[: probabilities.shape[1]])
    return Outcome(probabilities, probabilities.argmax(axis=1), np.array(targets), labels)


@given(rows=st.integers(5, 200), classes=st.integers(2, 5))
def test_scores_equal_those_of_scikit_learn(rows, classes):
    counts = np.random.default_rng(rows).integers(1, 4, (rows, classes))  # gives ties
    probabilities, targets = counts / counts.sum(1, keepdims=True), np.arange(rows) % classes
    outcome, predicted = outcome_of(probabilities, targets), probabilities.argmax(1)
    scores = outcome.scores()
    assert (outcome.confusion == metrics.confusion_matrix(targets, predicted)).all()
    assert scores["macro_f1"] == metrics.f1_score(targets, predicted, average="macro")
    assert scores["loss"] == pytest.approx(metrics.log_loss(targets, probabilities))
    assert scores["auroc"] == pytest.approx(
        metrics.roc_auc_score(np.eye(classes)[targets], probabilities)
    )


def test_the_interval_is_wilsons():
    scores = outcome_of([[1, 0]] * 10, [0] * 8 + [1] * 2).scores()
    assert [scores["accuracy_low"], scores["accuracy_high"]] == pytest.approx([0.490, 0.943], 1e-3)


def test_calibration_error_weighs_each_bin_by_its_rows():
    scores = outcome_of([[0.1, 0.9]] * 4 + [[0.62, 0.38]], [1, 1, 0, 0, 0]).scores()
    assert scores["ece"] == pytest.approx(0.8 * 0.4 + 0.2 * 0.38)


def test_calibration_error_sees_a_bias_that_confidence_hides():
    """Every answer is 70% sure and 70% are right, but the first class is 20 points too unlikely."""
    targets = [0] * 9 + [1] * 1 + [0] * 5 + [1] * 5
    scores = outcome_of([[0.7, 0.3]] * 10 + [[0.3, 0.7]] * 10, targets).scores()
    assert (scores["accuracy"], scores["ece"]) == pytest.approx((0.7, 0.2))


@pytest.mark.parametrize(
    ("labels", "positions"),
    [
        (["1", "2", "10"], [1, 2, 10]),
        (["1 star", "3 Stars", "4,5 stars"], [1, 3, 4.5]),
        (["★☆☆", "★★★", "★★☆"], [1, 3, 2]),
        (["negative", "neutral", "positive", "very_negative"], [1, 2, 3, 0]),
        (["anger", "joy", "sadness"], None),
        (["0", "1"], None),
    ],
)
def test_labels_on_a_scale_are_recognised(labels, positions):
    assert class_positions(labels) == positions


def test_ordered_labels_are_scored_by_distance_and_each_class_by_itself():
    outcome = outcome_of(np.eye(3)[[0, 1, 2, 2]], [0, 1, 2, 1], labels=["3", "1", "5"])
    scores, by_class = outcome.scores(), outcome.class_scores()
    assert scores["mean_absolute_error"] == 1
    assert scores["quadratic_kappa"] == pytest.approx(1 - 1 / (26 / 16))
    assert [by_class[f"{name}/1"] for name in ("precision", "recall", "support")] == [1, 0.5, 2]
