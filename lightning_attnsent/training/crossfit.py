"""N-gram evidence for the training texts that does not give their labels away."""

import numpy as np
import torch
from torch import Tensor, nn

from lightning_attnsent.checkpoint import Spec
from lightning_attnsent.data.batching import Batch
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.nn import NgramEvidence, real_tokens
from lightning_attnsent.nn.evidence import log_ratios

_FOLDS = 10
_MAX_VALUES = 2 * 10**9
_TABLE_BYTES = 2**22  # for up to five classes; each further class adds a quarter


def evidence_spec(order: int, data: SentimentData) -> Spec | None:
    """The arguments of the `NgramEvidence` for `data`. An order of 0 means none."""
    most = _TABLE_BYTES // min(4, len(data.splits.labels) - 1)
    buckets = min(2 * order * data.training_tokens, most)
    return {"order": order, "buckets": buckets, "int8": True} if order else None


class HeldOutEvidence(nn.Module):
    """Fills `evidence` with the counts of all training texts, and keeps for each of them what the
    other folds say about it.

    Counts that included the text itself, a copy of it, or another review of the same film would be
    more reliable in training than they can be later, and the network would learn to overtrust them.
    """

    values: Tensor  # (tokens of the corpus, channels)
    starts: Tensor  # (rows of the corpus)

    def __init__(self, evidence: NgramEvidence, data: SentimentData) -> None:
        super().__init__()
        if len(data.tokens.ids) * evidence.output_size > _MAX_VALUES:
            raise UserError(
                "N-gram evidence for this many tokens and classes would need over 4 GB. "
                "Set ngram_evidence=0."
            )
        values = torch.zeros(len(data.tokens.ids), evidence.output_size, dtype=torch.float16)
        self.register_buffer("values", values, persistent=False)
        self.register_buffer("starts", torch.from_numpy(data.tokens.starts), persistent=False)

        train, classes = data.training_rows, len(data.splits.labels)
        counts = torch.zeros(len(evidence.ratios), classes, dtype=torch.int32)
        totals = torch.ones(classes)
        for batch in data.loader(train):
            _count(evidence.buckets(batch.tokens), batch, counts, totals, step=1)
        evidence.fill(counts, totals)
        folds = data.groups[train] % _FOLDS
        for fold in np.unique(folds):
            batches = [(b, evidence.buckets(b.tokens)) for b in data.loader(train[folds == fold])]
            other_counts, other_totals = counts.clone(), totals.clone()
            for batch, buckets in batches:
                _count(buckets, batch, other_counts, other_totals, step=-1)
            for batch, buckets in batches:
                real = real_tokens(batch.lengths, batch.tokens.shape[1])
                found = nn.functional.embedding(buckets[real], other_counts)
                ratios = log_ratios(found, other_totals.clamp(min=1))
                values[self._positions(batch)[real]] = ratios.flatten(1).half()

    def _positions(self, batch: Batch) -> Tensor:
        steps = torch.arange(batch.tokens.shape[1], device=batch.tokens.device)
        return (self.starts[batch.rows, None] + steps).clamp(max=len(self.values) - 1)

    def forward(self, batch: Batch) -> Tensor:
        """(batch, time, channels)."""
        return nn.functional.embedding(self._positions(batch), self.values).float()


def _count(buckets: Tensor, batch: Batch, counts: Tensor, totals: Tensor, step: int) -> None:
    """Add a batch's texts, or remove them with `step=-1`. A text counts once in a bucket."""
    texts = zip(buckets.numpy(), batch.lengths.tolist(), batch.targets.tolist(), strict=True)
    by_bucket = counts.numpy()
    for own, length, label in texts:
        by_bucket[own[:length], label] += step  # NumPy adds once for a repeated index
    totals.index_add_(0, batch.targets, batch.lengths.float(), alpha=step)
