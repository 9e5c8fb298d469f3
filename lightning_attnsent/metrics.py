"""Scores of a set of predictions, always computed on all its rows at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

_CALIBRATION_BINS = 15
_SCALES = (  # of words that put classes in an order
    ("very negative", "negative", "neutral", "positive", "very positive"),
    ("very neg", "neg", "neu", "pos", "very pos"),
    ("terrible", "very bad", "bad", "poor", "fair", "average", "good", "very good", "excellent"),
    ("very dissatisfied", "dissatisfied", "neutral", "satisfied", "very satisfied"),
)


def class_positions(labels: Sequence[str]) -> list[float] | None:
    """Where each class lies on a scale, for three or more labels such as `4`, `4 stars`, `★★★★`
    or `very negative`. None if the labels have no order."""
    names = [re.sub(r"[\s_]+", " ", label.casefold()).strip() for label in labels]
    numbers = [re.fullmatch(r"([-+]?\d+(?:[.,]\d+)?)(?: ?stars?|/\d+)?", name) for name in names]
    positions: list[float] = [name.count("★") + name.count("⭐") for name in names]
    if all(numbers):
        positions = [float(number[1].replace(",", ".")) for number in numbers if number]
    for scale in _SCALES:
        if set(names) <= set(scale):
            positions = [*map([word for word in scale if word in names].index, names)]
    return positions if len(set(positions)) == len(labels) > 2 else None


@dataclass(frozen=True)
class Outcome:
    """What a model said about some rows, beside the truth. Classes are positions in `labels`."""

    probabilities: npt.NDArray[np.floating]  # (rows, classes)
    predicted: npt.NDArray[np.integer]  # (rows)
    targets: npt.NDArray[np.integer]  # (rows)
    labels: Sequence[str]

    @property
    def confusion(self) -> npt.NDArray[np.integer]:
        """(true class, predicted class)."""
        classes = len(self.labels)
        pairs = self.targets * classes + self.predicted
        return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)

    def losses(self) -> npt.NDArray[np.float64]:
        """Each row's cross-entropy."""
        own = self.probabilities[np.arange(len(self.targets)), self.targets]
        return -np.log(own.astype(float).clip(1e-12))

    def distances(self) -> npt.NDArray[np.float64]:
        """How far each prediction is from the truth. All are zero if the labels have no order."""
        scale = np.array(class_positions(self.labels) or [0] * len(self.labels), dtype=float)
        return np.abs(scale[self.predicted] - scale[self.targets])

    def scores(self, prefix: str = "") -> dict[str, float]:
        """`auroc` (one class against the rest, averaged) needs two classes among the targets.
        `mean_absolute_error` and `quadratic_kappa` need ordered labels."""
        from scipy.stats import binomtest  # both are slow to import, and prediction needs neither
        from sklearn import metrics

        targets, predicted, rows = self.targets, self.predicted, len(self.targets)
        right, present = int((predicted == targets).sum()), np.unique(targets)
        interval = binomtest(right, rows).proportion_ci(method="wilson")
        scores = {
            "accuracy": right / rows,
            "accuracy_low": interval.low,
            "accuracy_high": interval.high,
            "majority_accuracy": np.bincount(targets).max() / rows,
            "macro_f1": metrics.f1_score(targets, predicted, average="macro"),
            "loss": self.losses().mean(),
            "ece": max(map(self._calibration_error, range(len(self.labels)))),
        }
        if len(present) > 1:
            members = targets[:, None] == present
            scores["auroc"] = metrics.roc_auc_score(members, self.probabilities[:, present])
        if positions := class_positions(self.labels):
            scores["mean_absolute_error"] = self.distances().mean()
            if len(present) > 1:
                scores["quadratic_kappa"] = metrics.cohen_kappa_score(
                    targets, predicted, labels=np.argsort(positions), weights="quadratic"
                )
        return {prefix + name: float(value) for name, value in scores.items()}

    def class_scores(self, prefix: str = "") -> dict[str, float]:
        """`precision/LABEL`, `recall/LABEL` and `support/LABEL` (its rows) for each class."""
        from sklearn.metrics import precision_recall_fscore_support

        precision, recall, _, support = precision_recall_fscore_support(
            self.targets,
            self.predicted,
            labels=range(len(self.labels)),
            average=None,
            zero_division=0,
        )
        columns = {"precision": precision, "recall": recall, "support": support}
        return {
            f"{prefix}{name}/{label}": float(value)
            for name, values in columns.items()
            for label, value in zip(self.labels, values, strict=True)
        }

    def _calibration_error(self, target: int) -> float:
        """The gap between a class's probability and its frequency, averaged over equally wide bins.

        Looking at the predicted class alone would miss a bias against the commonest class.
        """
        probability = self.probabilities[:, target]
        bins = np.minimum(probability * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        gaps = np.bincount(bins, (self.targets == target) - probability)
        return float(np.abs(gaps).sum() / len(probability))
