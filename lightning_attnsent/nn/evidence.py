"""Naive-Bayes evidence of the n-grams that end at each token, as extra input channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.types import Size, real_tokens

_PRIME, _MULTIPLIER = 2**31 - 1, 1_103_515_245  # products stay within int64, also in ONNX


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
            before = F.pad(hashes[-1], (1, 0), value=1)[:, :-1]
            hashes.append((before + tokens + 1) * _MULTIPLIER % _PRIME)
        return torch.stack(hashes, dim=2) % len(self.counts)

    def count(self, tokens: Tensor, lengths: Tensor, labels: Tensor) -> None:
        """Add a batch of training texts. A text counts once in each bucket that it touches."""
        buckets = self._buckets(tokens).masked_fill(
            ~real_tokens(lengths, tokens.shape[1])[..., None], -1
        )
        for text, label in zip(buckets.numpy(), labels.tolist(), strict=True):
            touched = text[text >= 0]
            self.counts.numpy()[touched, label] += 1  # NumPy adds once for a repeated index
            self.totals.numpy()[label] += len(touched)

    def forward(self, tokens: Tensor, counted_as: Tensor | None = None) -> Tensor:
        """(batch, time) -> (batch, time, output_size).

        For texts that were counted, pass their labels as `counted_as`. Their own counts are then
        left out, or every rare n-gram would give the label away and training would trust it.
        """
        counts = F.embedding(self._buckets(tokens), self.counts).float()
        if counted_as is not None:
            own = F.one_hot(counted_as, len(self.totals))
            counts = (counts - own[:, None, None]).clamp(min=0)
        logs = torch.log1p(counts * (self.totals.mean() / self.totals))
        return (logs - logs.mean(dim=3, keepdim=True))[..., 1:].flatten(2)
