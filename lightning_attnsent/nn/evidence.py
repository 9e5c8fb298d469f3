"""Naive-Bayes evidence of the n-grams that end at each token, as extra input channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.types import Size

_PRIME, _MULTIPLIER = 2**31 - 1, 1_103_515_245  # products stay within int64, also in ONNX
_START = 2**30  # stands for the tokens before a text's first
_STEPS = 16  # to a unit of a stored log-ratio, so that 8 bits reach from -8 to 8


def log_ratios(counts: Tensor, totals: Tensor) -> Tensor:
    """From n-grams' counts in each class (..., classes) and the classes' numbers of tokens, the
    evidence (..., classes - 1). That for the first class is left out: all sum to zero."""
    # Classes first: arithmetic along a last axis of two does not vectorise.
    counts = counts.movedim(-1, 0).contiguous()
    weights = (totals.mean() / totals).view(-1, *[1] * (counts.ndim - 1))
    logs = (counts * weights).add_(1).log_()
    return (logs[1:] - logs.mean(dim=0)).movedim(0, -1)


class NgramEvidence(nn.Module):
    """log P(n-gram | class), less its mean over classes, for n = 1 to `order`.

    These are the log-count ratios of Wang and Manning (2012). They hand the encoder at once what it
    would need many epochs to memorise. They are of training texts, and kept in hashed buckets.
    """

    ratios: Tensor  # (buckets, classes - 1), in sixteenths

    def __init__(self, classes: int, order: Size, buckets: Size, int8: bool = False) -> None:
        super().__init__()
        self.order, self.output_size = order, order * (classes - 1)
        dtype = torch.int8 if int8 else torch.float32
        self.register_buffer("ratios", torch.zeros(buckets, classes - 1, dtype=dtype))

    def buckets(self, tokens: Tensor) -> Tensor:
        """(batch, time) -> (batch, time, order)."""
        hashes = [(tokens + 1) * _MULTIPLIER % _PRIME]
        for _ in range(self.order - 1):
            before = F.pad(hashes[-1], (1, 0), value=_START)[:, :-1]
            hashes.append((before + tokens + 1) * _MULTIPLIER % _PRIME)
        return torch.stack(hashes, dim=2) % len(self.ratios)

    def fill(self, counts: Tensor, totals: Tensor) -> None:
        """Keep the `log_ratios` of each bucket's counts (buckets, classes)."""
        ratios = log_ratios(counts, totals) * _STEPS
        exact = self.ratios.is_floating_point()
        self.ratios.copy_(ratios if exact else ratios.round_().clamp_(-127, 127))

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time) -> (batch, time, output_size)."""
        return F.embedding(self.buckets(tokens), self.ratios).flatten(2).float() / _STEPS
