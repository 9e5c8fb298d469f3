"""Batches of texts of similar length, so that little of a batch is padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.utils.data import Dataset

from lightning_attnsent.text.chunks import Ints
from lightning_attnsent.text.tokens import Tokens


class Batch(NamedTuple):
    tokens: Tensor  # (batch, time)
    lengths: Tensor  # (batch)
    targets: Tensor  # (batch), or a teacher's probabilities (batch, classes)
    rows: Tensor  # (batch), positions in the corpus


@dataclass
class Batches(Dataset[Batch]):
    """Indexed by a whole batch's rows at once."""

    tokens: Tokens
    targets: npt.NDArray[np.number]

    def __getitem__(self, rows: Ints) -> Batch:
        arrays = self.tokens.padded(rows), self.tokens.lengths[rows], self.targets[rows], rows
        return Batch(*map(torch.from_numpy, arrays))


@dataclass
class LengthSampler:
    """Yields a rank's share of each batch, so all ranks take equally many, equally long steps.

    With a `seed`, noise on the lengths mixes the batches anew each epoch, in a random order.
    A row is repeated only where a batch has fewer rows than there are ranks.
    """

    rows: Ints
    lengths: Ints  # of every text in the corpus
    batch_size: int  # on each rank
    seed: int | None = None
    rank: int = 0
    ranks: int = 1
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self.rows) // (self.batch_size * self.ranks))

    def __iter__(self) -> Iterator[Ints]:
        keys, order = self.lengths[self.rows].astype(float), np.arange(len(self))
        if self.seed is not None:
            rng = np.random.default_rng([self.seed, self.epoch])
            keys += rng.random(len(keys)) * (4 + 0.02 * keys)
            rng.shuffle(order)
        batches = (
            np.array_split(self.rows[keys.argsort(kind="stable")], len(self)) if len(self) else []
        )
        for i in order:
            rows = (
                batches[i] if len(batches[i]) >= self.ranks else np.resize(batches[i], self.ranks)
            )
            yield rows[self.rank :: self.ranks]


def by_budget(lengths: Ints, tokens: int) -> Iterator[Ints]:
    """Every row once, longest first, in batches of about `tokens` tokens, padding included."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    while start < len(order):
        size = max(1, tokens // int(lengths[order[start]]))
        size -= size % 12 if size > 12 else 0  # whole tiles of six rows on two threads
        yield order[start : start + size]
        start += size
