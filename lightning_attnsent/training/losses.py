"""Losses of each row: (batch, classes), (batch) -> (batch)."""

import torch.nn.functional as F
from torch import Tensor


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits, targets, reduction="none")


def squared_error(logits: Tensor, targets: Tensor) -> Tensor:
    """With two classes, (sigmoid - label)², the reference protocol's loss."""
    return (logits.softmax(dim=1) - F.one_hot(targets, logits.shape[1])).square().mean(dim=1)
