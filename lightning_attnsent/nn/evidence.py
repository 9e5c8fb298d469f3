"""Naive-Bayes evidence of the n-grams that end at each token, as extra input channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.types import Size

_PRIME, _MULTIPLIER = 2**31 - 1, 1_103_515_245  # products stay within int64, also in ONNX
_START = 2**30  # stands for the tokens before a text's first
LARGEST_RATIO = 127 / 16
_STEPS = 16  # log-ratios are stored in sixteenths, so that 8 bits reach from -8 to 8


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
    With a `vocab_size`, further channels hold the evidence of each token's character n-grams.
    """

    ratios: Tensor  # (buckets, classes - 1), in sixteenths
    spelling: Tensor | None  # (vocab_size, classes - 1), likewise

    def __init__(
        self, classes: int, order: Size, buckets: Size, vocab_size: int = 0, int8: bool = False
    ) -> None:
        super().__init__()
        self.order, self.output_size = order, (order + bool(vocab_size)) * (classes - 1)
        dtype = torch.int8 if int8 else torch.float32
        self.register_buffer("ratios", torch.zeros(buckets, classes - 1, dtype=dtype))
        spelling = torch.zeros(vocab_size, classes - 1, dtype=dtype) if vocab_size else None
        self.register_buffer("spelling", spelling)

    def buckets(self, tokens: Tensor) -> Tensor:
        """(batch, time) -> (batch, time, order)."""
        hashes = [(tokens + 1) * _MULTIPLIER % _PRIME]
        for _ in range(self.order - 1):
            before = F.pad(hashes[-1], (1, 0), value=_START)[:, :-1]
            hashes.append((before + tokens + 1) * _MULTIPLIER % _PRIME)
        return torch.stack(hashes, dim=2) % len(self.ratios)

    def fill(self, ratios: Tensor, spelling: Tensor | None = None) -> None:
        """Keep the evidence of each bucket, and of each token's spelling."""
        for stored, values in ((self.ratios, ratios), (self.spelling, spelling)):
            if stored is not None and values is not None:
                steps = values * _STEPS
                stored.copy_(
                    steps if stored.is_floating_point() else steps.round().clamp(-127, 127)
                )

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time) -> (batch, time, output_size)."""
        steps = F.embedding(self.buckets(tokens), self.ratios).flatten(2).float()
        if self.spelling is not None:
            steps = torch.cat([steps, F.embedding(tokens, self.spelling).float()], dim=2)
        return steps / _STEPS
