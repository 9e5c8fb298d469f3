"""Embeddings turn token ids into vectors."""

import torch
from torch import Tensor, nn

from lightning_attnsent.nn.kernels import Accelerated
from lightning_attnsent.nn.types import Embedded, Size

_FEW_TOKENS = 256  # rarely repeat


class Embedding(nn.Module):
    """Takes `vocab_size` and sets `output_size`."""

    output_size: int

    def forward(self, tokens: Tensor, lengths: Tensor) -> Embedded:
        """(batch, time), (batch) -> a vector for each token."""
        raise NotImplementedError


class TableEmbedding(Embedding, Accelerated):
    """A row for each token, drawn from N(0, scale²) unless pretrained vectors are loaded."""

    def __init__(
        self, vocab_size: int, size: Size, scale: float = 1.0, frozen: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.scale = size, scale
        self.table = nn.Embedding.from_pretrained(torch.randn(vocab_size, size) * scale, frozen)

    @torch.no_grad()
    def load(self, tokens: Tensor, vectors: Tensor) -> None:
        """Start the rows `tokens` from standardised `vectors` (tokens, size)."""
        self.table.weight[tokens] = vectors * self.scale

    def forward(self, tokens: Tensor, lengths: Tensor) -> Embedded:
        if tokens.numel() < _FEW_TOKENS or not self.use_kernel(self.table.weight):
            return Embedded(self.table(tokens))
        present = torch.zeros(len(self.table.weight), dtype=torch.bool)  # unique() would sort
        present[tokens] = True
        return Embedded(self.table(present.nonzero()[:, 0]), (present.cumsum(0) - 1)[tokens])
