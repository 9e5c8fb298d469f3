"""Naive-Bayes evidence of the n-grams that end at each token, as extra input channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.types import Size

_PRIME, _MULTIPLIER = 2**31 - 1, 1_103_515_245  # products stay within int64, also in ONNX
_START = 2**30  # stands for the tokens before a text's first


class NgramEvidence(nn.Module):
    """log P(n-gram | class), less its mean over classes, for n = 1 to `order`.

    These are the log-count ratios of Wang and Manning (2012). They hand the encoder at once what it
    would need many epochs to memorise. Counts are of training texts, in hashed buckets.
    """

    counts: Tensor  # (buckets, classes)
    totals: Tensor  # (classes)

    def __init__(self, classes: int, order: Size, buckets: Size) -> None:
        super().__init__()
        self.order, self.output_size = order, order * (classes - 1)
        self.register_buffer("counts", torch.zeros(buckets, classes, dtype=torch.int32))
        self.register_buffer("totals", torch.ones(classes))

    def _buckets(self, tokens: Tensor) -> Tensor:
        """(batch, time) -> (batch, time, order)."""
        hashes = [(tokens + 1) * _MULTIPLIER % _PRIME]
        for _ in range(self.order - 1):
            before = F.pad(hashes[-1], (1, 0), value=_START)[:, :-1]
            hashes.append((before + tokens + 1) * _MULTIPLIER % _PRIME)
        return torch.stack(hashes, dim=2) % len(self.counts)

    def count(self, tokens: Tensor, lengths: Tensor, labels: Tensor, step: int = 1) -> None:
        """Add texts, or remove them with `step=-1`. A text counts once in a bucket."""
        counts, totals = self.counts.numpy(), self.totals.numpy()
        texts = zip(self._buckets(tokens).numpy(), lengths.tolist(), labels.tolist(), strict=True)
        for buckets, length, label in texts:
            counts[buckets[:length], label] += step  # NumPy adds once for a repeated index
            totals[label] += step * length

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time) -> (batch, time, output_size)."""
        # Classes first: arithmetic along a last axis of two does not vectorise.
        counts = F.embedding(self._buckets(tokens), self.counts).permute(3, 0, 1, 2).contiguous()
        logs = (counts.float() * (self.totals.mean() / self.totals).view(-1, 1, 1, 1) + 1).log()
        return (logs[1:] - logs.mean(dim=0)).permute(1, 2, 3, 0).flatten(2)
