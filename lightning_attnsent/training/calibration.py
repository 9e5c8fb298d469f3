"""Making a network's probabilities match how often each class is the true one."""

import numpy as np
import numpy.typing as npt
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = npt.NDArray[np.floating]
# The spreads of normal priors, which steady a fit on few rows.
_LOG_TEMPERATURE_SPREAD, _SHIFT_SPREAD = 0.35, 0.5


def fit_calibration(
    logits: Floats, targets: npt.NDArray[np.integer], shares: Floats
) -> tuple[float, Floats]:
    """The temperature T and bias b that give softmax(logits / T + b) the least cross-entropy.

    T (Guo et al., 2017) scales what the text adds to the classes' log `shares`, and each class
    gets a shift. Much as in Platt (1999), a row of a class with n rows gives 0.5 / (n + 1) of its
    target to the other classes. Otherwise a rare class's few rows would make a model too sure.
    """
    rows, classes = logits.shape
    prior, is_target = np.log(shares), np.eye(classes)[targets]
    from_text, others = logits.astype(float) - prior, (1 - is_target) * shares
    doubt = 0.5 / (is_target.sum(axis=0)[targets, None] + 1)
    spreads = np.array([_LOG_TEMPERATURE_SPREAD] + [_SHIFT_SPREAD] * classes)
    wanted = (1 - doubt) * is_target + doubt * others / others.sum(axis=1, keepdims=True)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        """`point` is log T, and then the shifts."""
        scaled = from_text / np.exp(point[0])
        logs = log_softmax(scaled + prior + point[1:], axis=1)
        errors, pull = np.exp(logs) - wanted, point / spreads**2
        loss = -(wanted * logs).sum() + point @ pull / 2
        return loss / rows, (np.r_[-(errors * scaled).sum(), errors.sum(axis=0)] + pull) / rows

    bounds = [(-2, 4)] + [(None, None)] * classes
    best = minimize(loss_and_gradient, np.zeros(1 + classes), jac=True, bounds=bounds).x
    temperature = float(np.exp(best[0]))
    return temperature, prior * (1 - 1 / temperature) + best[1:]
