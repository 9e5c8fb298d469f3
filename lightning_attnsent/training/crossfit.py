"""N-gram evidence for the training texts that does not give their labels away."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.checkpoint import Spec
from lightning_attnsent.data.batching import Batch
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.nn import NgramEvidence, real_tokens
from lightning_attnsent.nn.evidence import LARGEST_RATIO, log_ratios
from lightning_attnsent.text.spelling import character_ngrams

_FOLDS = 10
_MAX_VALUES = 2 * 10**9
_TABLE_BYTES = 4_000_000  # for up to five classes; each further class adds a quarter


def evidence_spec(order: int, data: SentimentData) -> Spec | None:
    """The arguments of the `NgramEvidence` for `data`. An order of 0 means none."""
    most = _TABLE_BYTES // min(4, len(data.splits.labels) - 1)
    buckets = min(2 * order * data.training_tokens, most)
    spec = {"order": order, "buckets": buckets, "vocab_size": data.tokenizer.size, "int8": True}
    return spec if order else None


@dataclass
class _Counts:
    """In how many texts of each class an n-gram or a token stands."""

    ngrams: Tensor  # (buckets, classes)
    tokens: Tensor  # (vocabulary, classes)
    totals: Tensor  # (classes), of all tokens

    def add(self, batch: Batch, buckets: Tensor, step: int) -> None:
        """Add a batch's texts, or remove them with `step=-1`."""
        lengths, labels = batch.lengths.tolist(), batch.targets.tolist()
        for table, rows in ((self.ngrams, buckets), (self.tokens, batch.tokens)):
            counts = table.numpy()
            for text, length, label in zip(rows.numpy(), lengths, labels, strict=True):
                counts[text[:length], label] += step  # NumPy adds once for a repeated index
        self.totals.index_add_(0, batch.targets, batch.lengths.float(), alpha=step).clamp_(min=1)

    def spelling(self, characters: Any) -> Tensor:
        """Each token's evidence (vocabulary, classes - 1), from its `character_ngrams`."""
        counts = torch.from_numpy(characters.sign().T @ self.tokens.float().numpy())
        summed = characters @ log_ratios(counts, self.totals).numpy()
        return torch.from_numpy(summed).clamp(-LARGEST_RATIO, LARGEST_RATIO)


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
        counts = _Counts(
            torch.zeros(len(evidence.ratios), classes, dtype=torch.int32),
            torch.zeros(data.tokenizer.size, classes, dtype=torch.int32),
            torch.ones(classes),
        )
        for batch in data.loader(train):
            counts.add(batch, evidence.buckets(batch.tokens), step=1)
        characters = character_ngrams(data.tokenizer, counts.tokens.any(dim=1).numpy())
        evidence.fill(log_ratios(counts.ngrams, counts.totals), counts.spelling(characters))
        folds = data.groups[train] % _FOLDS
        for fold in np.unique(folds):
            batches = [(b, evidence.buckets(b.tokens)) for b in data.loader(train[folds == fold])]
            others = copy.deepcopy(counts)
            for batch, buckets in batches:
                others.add(batch, buckets, step=-1)
            spelling = others.spelling(characters)
            for batch, buckets in batches:
                real = real_tokens(batch.lengths, batch.tokens.shape[1])
                ngrams = log_ratios(F.embedding(buckets[real], others.ngrams), others.totals)
                found = torch.cat([ngrams.flatten(1), spelling[batch.tokens[real]]], dim=1)
                values[self._positions(batch)[real]] = found[:, : evidence.output_size].half()

    def _positions(self, batch: Batch) -> Tensor:
        steps = torch.arange(batch.tokens.shape[1], device=batch.tokens.device)
        return (self.starts[batch.rows, None] + steps).clamp(max=len(self.values) - 1)

    def forward(self, batch: Batch) -> Tensor:
        """(batch, time, channels)."""
        return F.embedding(self._positions(batch), self.values).float()
