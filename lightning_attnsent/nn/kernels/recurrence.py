"""One direction of one recurrent layer, forward and backward, for every cell.

Each thread takes its own texts through all time steps, so threads never wait for each other. It
takes them longest first: those still running are then the first rows, and padding costs nothing.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lightning_attnsent.nn.kernels import cells
from lightning_attnsent.nn.kernels.cells import copy, flush, step, step_back
from lightning_attnsent.nn.kernels.linear import Linear
from lightning_attnsent.nn.kernels.matmul import COLUMNS, add_product, padded, panels
from lightning_attnsent.nn.kernels.runtime import (
    Floats,
    Ints,
    inner,
    launch,
    parallel,
    threads,
)

_CELLS = {"RNN_TANH": cells.RNN, "GRU": cells.GRU, "LSTM": cells.LSTM}
_BACKLOG = 64  # steps gathered for one product into the weights' gradient
# Numba compiles each array expression into a loop nest of its own, which takes seconds. Hence the
# plain loops below, and the work space that is allocated by the caller.


@inner
def _forward_rows(
    cell: int, reverse: bool, rows: Ints, lengths: Ints, index: Ints, x: Floats, weights: Floats,
    bias: Floats, h: Floats, c: Floats, u: Floats, states: Floats, kept: Floats,
) -> None:  # fmt: skip
    live = len(rows)
    for t in range(lengths[rows[0]]):
        while lengths[rows[live - 1]] <= t:
            live -= 1
        for r in range(live):
            copy(u[r], bias)
        add_product(u, h, weights, live)
        for r in range(live):
            row = rows[r]
            at = lengths[row] - 1 - t if reverse else t
            step(cell, x[index[row, at]], u[r], h[r], c[r], kept[t % len(kept), r])
            copy(states[row, at], h[r])


@inner
def _backward_rows(
    cell: int, reverse: bool, rows: Ints, lengths: Ints, index: Ints, weights: Floats,
    states: Floats, kept: Floats, d_states: Floats, dh: Floats, dc: Floats, old_h: Floats,
    du: Floats, du_panels: Floats, dx: Floats, d_weights: Floats,
) -> None:  # fmt: skip
    hidden, live, filled = states.shape[2], 0, 0
    for t in range(lengths[rows[0]] - 1, -1, -1):
        while live < len(rows) and lengths[rows[live]] > t:
            live += 1
        for r in range(live):
            row = rows[r]
            at = lengths[row] - 1 - t if reverse else t
            gradient, incoming, old = dh[r], d_states[row, at], old_h[filled + r, :hidden]
            before = states[row, at if t == 0 else at + 1 if reverse else at - 1]
            for j in range(hidden):
                gradient[j] = flush(gradient[j] + incoming[j])
                old[j] = before[j] if t > 0 else cells.ZERO
            step_back(cell, kept[t, r], old, gradient, dc[r], dx[index[row, at]], du[filled + r])
        add_product(dh, du[filled:, : dx.shape[1]], weights, live)
        filled += live
        if filled + len(rows) > len(du) or t == 0:
            add_product(d_weights, old_h[:filled].T, du_panels, len(d_weights))
            filled = 0


@parallel
def _forward(
    parts: int, cell: int, reverse: bool, order: Ints, lengths: Ints, index: Ints, x: Floats,
    weights: Floats, bias: Floats, h: Floats, c: Floats, u: Floats, states: Floats, kept: Floats,
) -> None:  # fmt: skip
    for p in prange(parts):
        _forward_rows(
            cell, reverse, order[p::parts], lengths, index, x, weights, bias, h[p], c[p], u[p],
            states, kept[p],
        )  # fmt: skip


@parallel
def _backward(
    parts: int, cell: int, reverse: bool, order: Ints, lengths: Ints, index: Ints, weights: Floats,
    states: Floats, kept: Floats, d_states: Floats, dh: Floats, dc: Floats, old_h: Floats,
    du: Floats, du_panels: Floats, dx: Floats, d_weights: Floats,
) -> None:  # fmt: skip
    for p in prange(parts):
        _backward_rows(
            cell, reverse, order[p::parts], lengths, index, weights, states, kept[p], d_states,
            dh[p], dc[p], old_h[p], du[p], du_panels[p], dx[np.int64(p) % len(dx)], d_weights[p],
        )  # fmt: skip


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, index: Tensor, lengths: Tensor,
        cell: int, reverse: bool, shared: bool, train: bool,
    ) -> Tensor:  # fmt: skip
        (batch, time), (gates, hidden) = index.shape, weight.shape
        parts = min(threads(), batch)
        size = -(-batch // parts)
        order = np.argsort(-lengths.numpy(), kind="stable")
        h, c = torch.zeros(2, parts, size, hidden)  # unlike NumPy, aligned to cache lines
        u = torch.zeros(parts, size, padded(gates))
        states = torch.zeros(batch, time, hidden)
        kept = torch.empty(parts, time if train else 1, size, cells.KEPT[cell] * hidden)
        launch(
            _forward, parts, cell, reverse, order, lengths, index, x, panels(weight.T), bias, h, c,
            u, states, kept,
        )  # fmt: skip
        ctx.save_for_backward(weight, index, lengths, states, kept)
        ctx.plan = parts, size, cell, reverse, order, shared, len(x)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        weight, index, lengths, states, kept = ctx.saved_tensors
        parts, size, cell, reverse, order, shared, distinct = ctx.plan
        gates, hidden = weight.shape
        dh, dc = torch.zeros(2, parts, size, padded(hidden))
        # The spare columns keep the rows of a panel out of the same cache sets. Those of `old_h`
        # are ones, which makes the bias's gradient one more row of the weights'.
        old_h = torch.ones(parts, _BACKLOG + size, hidden + 16)
        du = torch.zeros(parts, _BACKLOG + size, padded(gates) + COLUMNS)
        du_panels = du.unflatten(2, (-1, COLUMNS))[:, :, :-1].transpose(1, 2)
        # Threads that meet the same word need a sum each.
        dx = torch.zeros(parts if shared else 1, distinct, gates)
        learns = any(ctx.needs_input_grad[1:3])
        d_weights = torch.zeros(parts, hidden + 1 if learns else 0, padded(gates))
        launch(
            _backward, parts, cell, reverse, order, lengths, index, panels(weight), states, kept,
            d_states.contiguous(), dh, dc, old_h, du, du_panels, dx, d_weights,
        )  # fmt: skip
        for part in dx[1:]:
            dx[0] += part
        total = d_weights.sum(0)[:, :gates]
        d_weight, d_bias = (total[:-1].T.contiguous(), total[-1]) if learns else (None, None)
        return dx[0], d_weight, d_bias, *[None] * 6


def recur(
    layer: nn.RNNBase, vectors: Tensor, index: Tensor | None, lengths: Tensor, reverse: bool
) -> Tensor:
    """The states (batch, time, hidden) of a one-layer, one-way `torch.nn` module; 0 at padding.

    `vectors` is (batch, time, input), or (distinct, input) with an `index` (batch, time) into it.
    """
    parameters: Any = layer
    w_ih, w_hh = parameters.weight_ih_l0, parameters.weight_hh_l0
    b_ih, b_hh = parameters.bias_ih_l0, parameters.bias_hh_l0
    x = Linear.apply(vectors.flatten(0, -2), w_ih, b_ih)
    shared = index is not None
    if index is None:
        index = torch.arange(len(x)).view(vectors.shape[:2])
    sizes = lengths.tolist()
    if len(sizes) != len(index) or not 1 <= min(sizes) <= max(sizes) <= index.shape[1]:
        raise ValueError("each text needs a length between 1 and the batch's width")
    return _Recurrence.apply(
        x, w_hh, b_hh, index.contiguous(), lengths.long().contiguous(), _CELLS[layer.mode], reverse,
        shared, torch.is_grad_enabled(),
    )  # fmt: skip
