"""Many vectors times a small matrix, which MKL does at half the speed on AMD's AVX-512."""

from typing import Any

import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_attnsent.nn.kernels.cells import copy
from lightning_attnsent.nn.kernels.matmul import add_product, padded, panels
from lightning_attnsent.nn.kernels.runtime import Floats, launch, parallel

_BLOCK = 48  # rows, which stay in the cache while they meet each panel


@parallel
def _multiply(out: Floats, left: Floats, right: Floats, bias: Floats) -> None:
    for block in prange(-(-len(left) // _BLOCK)):
        start = block * _BLOCK
        rows = out[start : start + _BLOCK]
        for r in range(len(rows)):
            copy(rows[r], bias)
        add_product(rows, left[start : start + _BLOCK], right, len(rows))


def _product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    width = right.shape[1]
    out = left.new_empty(len(left), padded(width))
    start = left.new_zeros(padded(width))
    if bias is not None:
        start[:width] = bias
    launch(_multiply, out, left.contiguous(), panels(right), start)
    return out[:, :width].contiguous()


class Linear(torch.autograd.Function):
    """`F.linear`: (rows, size), (width, size), (width) or None -> (rows, width)."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _product(inputs, weight.T, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _product(d_out, weight, None) if needed[0] else None,
            d_out.T @ inputs if needed[1] else None,
            d_out.sum(0) if needed[2] else None,
        )
