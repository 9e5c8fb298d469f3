"""Attention pools states h_i into a context Σ a_i h_i, with a = softmax(score(q, h))."""

import torch
from torch import Tensor, nn

from lightning_attnsent.nn import kernels
from lightning_attnsent.nn.types import Attended, Size


class Attention(nn.Module):
    """The base class masks and normalises the scores, so a subclass defines only `score`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        """(batch, size), (batch, time, size) -> (batch, time)."""
        raise NotImplementedError

    def forward(self, query: Tensor, keys: Tensor, mask: Tensor) -> Attended:
        """`mask` (batch, time) is false at padding, which gets a weight of exactly zero."""
        weights = self.score(query, keys).masked_fill(~mask, -torch.inf).softmax(dim=1)
        return Attended((weights[:, None].to(keys.dtype) @ keys)[:, 0], weights)


class LuongDot(Attention):
    """q · h (Luong, Pham and Manning, 2015)."""

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return (query[:, None] @ keys.transpose(1, 2))[:, 0]


class ScaledDot(LuongDot):
    """q · h / √size (Vaswani et al., 2017)."""

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return super().score(query * self.size**-0.5, keys)


class LuongGeneral(LuongDot):
    """q · W h (Luong, Pham and Manning, 2015), computed as (q W) · h.

    W starts at zero, so all tokens start with the same weight, and it changes slowly: a score sums
    size² of its entries, and large scores leave all but one token without a gradient.
    """

    learning_rate_factor = 0.1

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.w = nn.Linear(size, size, bias=False)
        nn.init.zeros_(self.w.weight)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return super().score(query @ self.w.weight, keys)


class Bahdanau(Attention, kernels.Accelerated):
    """v · tanh(W_q q + W_k h) (Bahdanau, Cho and Bengio, 2015). `width` defaults to `size`."""

    biased = True

    def __init__(self, size: int, width: Size | None = None) -> None:
        super().__init__(size)
        self.query = nn.Linear(size, width or size, bias=self.biased)
        self.key = nn.Linear(size, width or size, bias=self.biased)
        self.v = nn.Linear(width or size, 1, bias=self.biased)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return self.v(torch.tanh(self.query(query)[:, None] + self.key(keys)))[..., 0]

    def forward(self, query: Tensor, keys: Tensor, mask: Tensor) -> Attended:
        """On the CPU one kernel computes the same, unless a subclass has its own `score`."""
        if self.use_kernel(keys) and type(self).score is Bahdanau.score:
            return kernels.attend((self.query, self.key, self.v), query, keys, mask)
        return super().forward(query, keys, mask)


class LuongConcat(Bahdanau):
    """v · tanh(W [q; h]) (Luong, Pham and Manning, 2015).

    With W = [W_q W_k], this is Bahdanau's score without the biases.
    """

    biased = False


class Mean(Attention):
    """A control: every token gets the same weight."""

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return torch.zeros_like(keys[..., 0])


class NoAttention(Attention):
    """A control: the context is the query, the encoder's final state. No token gets a weight."""

    def forward(self, query: Tensor, keys: Tensor, mask: Tensor) -> Attended:
        return Attended(query, torch.zeros_like(mask, dtype=query.dtype))
