"""Making a network's probabilities match how often each class is the true one."""

import numpy as np
import numpy.typing as npt
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = npt.NDArray[np.floating]
_SHIFT_SPREAD = 0.5  # in logits; keeps a few validation rows from moving the decision far


def fit_calibration(
    logits: Floats, targets: npt.NDArray[np.integer], shares: Floats
) -> tuple[float, Floats]:
    """The temperature T and bias b that give softmax(logits / T + b) the least cross-entropy.

    T (Guo et al., 2017) scales what the text adds to the classes' log `shares`, and each class
    gets a shift with a normal prior. Targets are softened as by Platt (1999), or a few rows
    without a mistake would drive T to zero.
    """
    rows, classes = logits.shape
    prior, softening = np.log(shares), 2 / (rows + 2)
    from_text = logits.astype(float) - prior
    wanted = (1 - softening) * np.eye(classes)[targets] + softening * shares

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        scaled, shift = from_text / np.exp(point[0]), point[1:]
        logs = log_softmax(scaled + prior + shift, axis=1)
        errors, pull = np.exp(logs) - wanted, shift / _SHIFT_SPREAD**2
        loss = -(wanted * logs).sum() + shift @ pull / 2
        return loss / rows, np.r_[-(errors * scaled).sum(), errors.sum(axis=0) + pull] / rows

    bounds = [(-2, 4)] + [(None, None)] * classes
    best = minimize(loss_and_gradient, np.zeros(1 + classes), jac=True, bounds=bounds).x
    temperature = float(np.exp(best[0]))
    return temperature, prior * (1 - 1 / temperature) + best[1:]
