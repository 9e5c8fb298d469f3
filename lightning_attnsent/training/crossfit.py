"""N-gram evidence for the training texts that does not give their labels away."""

import numpy as np
import torch
from torch import Tensor, nn

from lightning_attnsent.checkpoint import Spec
from lightning_attnsent.data.batching import Batch
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.nn import NgramEvidence, real_tokens

_FOLDS = 10
_MAX_VALUES = 2 * 10**9
_MAX_COUNTS = 2**24


def evidence_spec(order: int, data: SentimentData) -> Spec | None:
    """The arguments of the `NgramEvidence` for `data`. An order of 0 means none."""
    buckets = min(2 * order * data.training_tokens, _MAX_COUNTS // len(data.splits.labels))
    return {"order": order, "buckets": buckets} if order else None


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

        train = data.splits.train
        for batch in data.loader(train):
            evidence.count(batch.tokens, batch.lengths, batch.targets)
        complete = {name: counts.clone() for name, counts in evidence.state_dict().items()}
        folds = data.splits.groups[train] % _FOLDS
        for fold in np.unique(folds):
            batches = list(data.loader(train[folds == fold]))
            for batch in batches:
                evidence.count(batch.tokens, batch.lengths, batch.targets, step=-1)
            for batch in batches:
                real = real_tokens(batch.lengths, batch.tokens.shape[1])
                values[self._positions(batch)[real]] = evidence(batch.tokens)[real].half()
            evidence.load_state_dict(complete)

    def _positions(self, batch: Batch) -> Tensor:
        steps = torch.arange(batch.tokens.shape[1], device=batch.tokens.device)
        return (self.starts[batch.rows, None] + steps).clamp(max=len(self.values) - 1)

    def forward(self, batch: Batch) -> Tensor:
        """(batch, time, channels)."""
        return nn.functional.embedding(self._positions(batch), self.values).float()
