"""Attention pools states h_i into a context Σ a_i h_i, with a = softmax(score(q, h))."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.kernels import Accelerated
from lightning_attnsent.nn.types import Attended, Size


class Attention(nn.Module):
    """Owns masking and normalising, so a variant is only its `score`."""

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
    """q · W h (Luong, Pham and Manning, 2015), computed as (q W) · h."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.w = nn.Linear(size, size, bias=False)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return super().score(query @ self.w.weight, keys)


class Bahdanau(Attention, Accelerated):
    """v · tanh(W_q q + W_k h) (Bahdanau, Cho and Bengio, 2015). `width` defaults to `size`."""

    biased = True

    def __init__(self, size: int, width: Size | None = None) -> None:
        super().__init__(size)
        self.query = nn.Linear(size, width or size, bias=self.biased)
        self.key = nn.Linear(size, width or size, bias=self.biased)
        self.v = nn.Linear(width or size, 1, bias=self.biased)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        # The keys' bias joins the query, where it is added once for a text and not once a token.
        query = self.query(query) + (self.key.bias if self.biased else 0)
        if self.use_kernel(keys):
            from lightning_attnsent.nn.kernels.additive import AdditiveScore
            from lightning_attnsent.nn.kernels.linear import Linear

            projected = Linear.apply(keys.flatten(0, 1), self.key.weight, None)
            keys = projected.unflatten(0, keys.shape[:2])
            scores = AdditiveScore.apply(query, keys, self.v.weight[0])
            return scores + self.v.bias if self.biased else scores
        return self.v(torch.tanh(query[:, None] + F.linear(keys, self.key.weight)))[..., 0]


class LuongConcat(Bahdanau):
    """v · tanh(W [q; h]) (Luong, Pham and Manning, 2015): with W = [W_q W_k], Bahdanau unbiased."""

    biased = False


class Mean(Attention):
    """A control: every token gets the same weight."""

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return torch.zeros_like(keys[..., 0])


class NoAttention(Attention):
    """A control: the context is the query, the encoder's final state. No token gets a weight."""

    def forward(self, query: Tensor, keys: Tensor, mask: Tensor) -> Attended:
        return Attended(query, torch.zeros_like(mask, dtype=query.dtype))
