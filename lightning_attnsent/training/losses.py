"""Losses of each row (batch), from logits (batch, classes) and targets.

The targets are classes (batch), or a teacher's probabilities (batch, classes).
"""

import torch.nn.functional as F
from torch import Tensor


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits, targets, reduction="none")


def squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    """With two classes, (sigmoid - label)², the reference protocol's loss."""
    wanted = targets if targets.ndim == 2 else F.one_hot(targets, logits.shape[1])
    return F.mse_loss(logits.softmax(dim=1), wanted.to(logits.dtype), reduction="none").mean(dim=1)
