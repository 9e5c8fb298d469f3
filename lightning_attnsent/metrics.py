"""Scores of a set of predictions, always computed on all its rows at once, and calibration."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import torch.nn.functional as F
from torch import Tensor

_ECE_BINS, _Z95 = 15, 1.959964


@dataclass(frozen=True)
class Outcome:
    probabilities: npt.NDArray[np.floating]  # (rows, classes)
    targets: npt.NDArray[np.integer]  # (rows)

    @property
    def confusion(self) -> npt.NDArray[np.integer]:
        """(true class, predicted class)."""
        classes = self.probabilities.shape[1]
        pairs = self.targets * classes + self.probabilities.argmax(axis=1)
        return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)

    def scores(self, prefix: str = "") -> dict[str, float]:
        """`auroc` (one class against the rest, averaged) needs two classes among the targets."""
        rows, confusion = len(self.targets), self.confusion
        actual, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
        seen = actual + predicted > 0
        accuracy = confusion.trace() / rows
        low, high = wilson_interval(accuracy, rows)
        scores = {
            "accuracy": accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "majority_accuracy": actual.max() / rows,
            "macro_f1": np.mean(2 * confusion.diagonal()[seen] / (actual + predicted)[seen]),
            "loss": -np.log(self.probabilities[np.arange(rows), self.targets].clip(1e-12)).mean(),
            "ece": self._calibration_error(),
        }
        if np.count_nonzero(actual) > 1:
            scores["auroc"] = np.mean([self._auroc(c) for c in np.flatnonzero(actual).tolist()])
        return {prefix + name: float(value) for name, value in scores.items()}

    def _auroc(self, target: int) -> float:
        """The chance that a member of the class outscores a non-member; a tie counts half."""
        scores, member = self.probabilities[:, target], self.targets == target
        others = np.sort(scores[~member])
        beaten = others.searchsorted(scores[member], "left") + others.searchsorted(
            scores[member], "right"
        )
        return float(beaten.mean() / 2 / len(others))

    def _calibration_error(self) -> float:
        """The gap between confidence and accuracy, averaged over equally wide bins."""
        confidence = self.probabilities.max(axis=1)
        right = self.probabilities.argmax(axis=1) == self.targets
        bins = np.minimum(confidence * _ECE_BINS, _ECE_BINS - 1).astype(int)
        return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(right))


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    """The 95% interval of a proportion (Wilson, 1927)."""
    centre = share + _Z95**2 / (2 * rows)
    spread = _Z95 * np.sqrt(share * (1 - share) / rows + _Z95**2 / (4 * rows**2))
    return (centre - spread) / (1 + _Z95**2 / rows), (centre + spread) / (1 + _Z95**2 / rows)


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The T that gives softmax(logits / T) the least cross-entropy (Guo et al., 2017).

    Targets are softened as by Platt (1999), or a few rows without a mistake would drive T to zero.
    """
    from scipy.optimize import minimize_scalar

    logits, smoothing = logits.double(), 2 / (len(targets) + 2)

    def loss(log_t: float) -> float:
        return F.cross_entropy(logits / np.exp(log_t), targets, label_smoothing=smoothing).item()

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 4), method="bounded").x))
