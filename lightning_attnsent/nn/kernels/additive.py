"""The additive attention score v · tanh(q + k) in one pass over the keys."""

from typing import Any

import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_attnsent.nn.kernels.cells import ONE, ZERO, flush, tanh
from lightning_attnsent.nn.kernels.runtime import Floats, launch, parallel


@parallel
def _forward(query: Floats, keys: Floats, v: Floats, scores: Floats) -> None:
    for b in prange(len(keys)):
        for t in range(keys.shape[1]):
            total = ZERO
            for j in range(len(v)):
                total += v[j] * tanh(query[b, j] + keys[b, t, j])
            scores[b, t] = total


@parallel
def _backward(
    query: Floats,
    keys: Floats,
    v: Floats,
    d_scores: Floats,
    d_query: Floats,
    d_keys: Floats,
    dv: Floats,
) -> None:
    for b in prange(len(keys)):
        for t in range(keys.shape[1]):
            d_score = flush(d_scores[b, t])
            for j in range(len(v)):
                squashed = tanh(query[b, j] + keys[b, t, j])
                d = d_score * v[j] * (ONE - squashed * squashed)
                d_keys[b, t, j] = d
                d_query[b, j] += d
                dv[b, j] += d_score * squashed


class AdditiveScore(torch.autograd.Function):
    """(batch, width), (batch, time, width), (width) -> (batch, time)."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, v: Tensor) -> Tensor:
        inputs = query.contiguous(), keys.contiguous(), v.contiguous()
        scores = keys.new_empty(keys.shape[:2])
        launch(_forward, *inputs, scores)
        ctx.save_for_backward(*inputs)
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, keys, v = ctx.saved_tensors
        d_query, d_keys, dv = (
            torch.zeros_like(query),
            torch.empty_like(keys),
            torch.zeros_like(query),
        )
        launch(_backward, query, keys, v, d_scores.contiguous(), d_query, d_keys, dv)
        return d_query, d_keys, dv.sum(0)
