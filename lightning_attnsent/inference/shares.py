"""Each class's share of a set of texts, whatever its share was in training."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from lightning_attnsent.checkpoint import Facts

Floats = npt.NDArray[np.floating]
_Z95 = 1.96
_MAX_STEPS, _PRECISION = 500, 1e-5


class Shares(NamedTuple):
    """For each class, the estimate and the ends of its 95% interval."""

    share: Floats
    low: Floats
    high: Floats


def estimate_shares(probabilities: Floats, facts: Facts) -> Shares:
    """From the calibrated probabilities (texts, classes) of at least one text."""
    rows, classes = probabilities.shape
    # A checkpoint without facts was trained with all classes weighed equally.
    trained = np.array(facts.class_rows or [1] * classes) / (sum(facts.class_rows) or classes)
    shares = _likeliest_shares(probabilities, trained)
    margin = _margin(shares, trained, rows, facts, probabilities)
    return Shares(shares, (shares - margin).clip(0, 1), (shares + margin).clip(0, 1))


def _likeliest_shares(probabilities: Floats, trained: Floats) -> Floats:
    """Adjust the probabilities to the shares, and take their mean as the new shares, until these
    settle (Saerens, Latinne and Decaestecker, 2002). Half a text is added to each class, or a
    few texts would give shares of 0 and 1."""
    shares = trained
    for _ in range(_MAX_STEPS):
        ratios = (shares / trained).astype(probabilities.dtype)
        totals = ratios * ((1 / (probabilities @ ratios)) @ probabilities) + 0.5
        previous, shares = shares, totals.astype(float) / totals.sum()
        if abs(shares - previous).max() < _PRECISION:
            break
    return shares


def _margin(shares: Floats, trained: Floats, rows: int, facts: Facts, fallback: Floats) -> Floats:
    """Half the interval's width, by the delta method.

    Near its solution, the estimate is the mean of a vote from each text: a linear function of the
    text's adjusted probabilities, whose mean is 1 for the text's true class and 0 for the others.
    The validation rows show how much votes scatter. That limits both the mean over these `rows`
    and the calibration, which rests on the validation rows alone.
    """
    shares = (shares * rows + 2) / (rows + 2 * len(shares))  # as Agresti and Coull (1998) do
    reference = np.array(facts.val_probabilities or fallback, float) + 1e-6
    adjusted = reference * (0.9 * shares / trained + 0.1)  # keeps an absent class above zero
    adjusted /= adjusted.sum(axis=1, keepdims=True)
    mean_by_class = (reference / reference.sum(axis=0)).T  # (classes, reference rows)
    votes = adjusted @ np.linalg.pinv(mean_by_class @ adjusted)
    squares = mean_by_class @ votes**2  # (true class, class voted on)
    variance = (shares @ squares - shares**2) / rows
    if facts.val_probabilities:
        variance += (shares**2 / reference.sum(axis=0)) @ (squares - np.eye(len(shares)))
    # Even a model that never errs leaves the error of a proportion.
    return _Z95 * np.sqrt(np.maximum(variance, shares * (1 - shares) / rows))
