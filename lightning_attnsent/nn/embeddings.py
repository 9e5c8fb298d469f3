"""Embeddings turn token ids into vectors."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.kernels import Accelerated
from lightning_attnsent.nn.types import Embedded, Size

# Finding the distinct words pays from this many tokens on, and from this share of the vocabulary.
_MIN_TOKENS, _MIN_SHARE = 256, 1 / 128


class Embedding(nn.Module):
    """Takes `vocab_size` and sets `output_size`."""

    output_size: int

    def forward(self, tokens: Tensor, lengths: Tensor) -> Embedded:
        """(batch, time), (batch) -> a vector for each token."""
        raise NotImplementedError


class TableEmbedding(Embedding, Accelerated):
    """A row for each token, drawn from N(0, scale²) unless pretrained vectors are loaded.

    With `int8`, a frozen table is stored in 8 bits and starts as zeros. A trained one is rounded to
    8 bits outside training, so freezing it changes no prediction. Each loads the other's weights.
    """

    def __init__(
        self,
        vocab_size: int,
        size: Size,
        scale: float = 1.0,
        frozen: bool = False,
        int8: bool = False,
    ) -> None:
        super().__init__()
        self.vocab_size, self.output_size, self.scale = vocab_size, size, scale
        self.rounded = int8 and not frozen
        self.table: Int8Table | nn.Embedding = (
            Int8Table(vocab_size, size)
            if int8 and frozen
            else nn.Embedding.from_pretrained(torch.randn(vocab_size, size) * scale, frozen)
        )
        self.table.register_load_state_dict_pre_hook(_convert_weights)

    def load(self, tokens: Tensor, vectors: Tensor) -> None:
        """Start the rows `tokens` from standardised `vectors`, and the rest at random."""
        weight = torch.randn(self.vocab_size, self.output_size)
        weight[tokens] = vectors
        self.table.load_state_dict({"weight": weight.mul_(self.scale)})

    def forward(self, tokens: Tensor, lengths: Tensor) -> Embedded:
        if isinstance(self.table, nn.Embedding) and (self.training or not self.rounded):
            return Embedded(self.table.weight, tokens)
        many = tokens.numel() >= max(_MIN_TOKENS, _MIN_SHARE * self.vocab_size)
        if not (self.fast and tokens.is_cpu and many):
            return Embedded(self._rows(tokens))
        ids, present = tokens.numpy(), np.zeros(self.vocab_size, bool)  # unique() would sort
        present[ids] = True
        words, place = np.flatnonzero(present), np.empty(self.vocab_size, np.int64)
        place[words] = np.arange(len(words))
        return Embedded(self._rows(torch.from_numpy(words)), torch.from_numpy(place.take(ids)))

    def _rows(self, tokens: Tensor) -> Tensor:
        rows = self.table(tokens)
        return torch.mul(*_to_int8(rows)) if self.rounded else rows


class Int8Table(nn.Module):
    """A frozen `nn.Embedding` in a quarter of the space: each row is its codes times its step."""

    codes: Tensor  # (tokens, size)
    steps: Tensor  # (tokens, 1)

    def __init__(self, vocab_size: int, size: int) -> None:
        super().__init__()
        self.register_buffer("codes", torch.zeros(vocab_size, size, dtype=torch.int8))
        self.register_buffer("steps", torch.zeros(vocab_size, 1))

    @property
    def weight(self) -> Tensor:
        """For a look at the vectors, as in `nn.Embedding`."""
        return self.codes * self.steps

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.codes).float() * F.embedding(tokens, self.steps)


def _to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The codes and the steps of an `Int8Table`."""
    steps = rows.abs().amax(dim=-1, keepdim=True).clamp(min=1e-12) / 127
    steps = steps.bfloat16().float()  # with so few digits, rounding twice equals rounding once
    return (rows / steps).round_().to(torch.int8), steps


def store_in_int8(state: dict[str, Tensor], prefix: str) -> None:
    """Replace an `nn.Embedding`'s entry in a state dict, if it has one, by an `Int8Table`'s."""
    if f"{prefix}weight" in state:
        state[f"{prefix}codes"], state[f"{prefix}steps"] = _to_int8(state.pop(f"{prefix}weight"))


def _convert_weights(table: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Put the weights that are about to be loaded into the form that `table` holds."""
    if isinstance(table, Int8Table):
        store_in_int8(state, prefix)
    elif f"{prefix}codes" in state:
        state[f"{prefix}weight"] = state.pop(f"{prefix}codes") * state.pop(f"{prefix}steps")
