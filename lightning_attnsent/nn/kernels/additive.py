"""Additive attention, from query and keys to the context, one text at a time.

The flat parameters are the query's layer, the keys' layer, and v with its bias.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lightning_attnsent.nn.kernels import layers
from lightning_attnsent.nn.kernels.cells import ONE, ZERO, add, clear, copy, flush, tanh
from lightning_attnsent.nn.kernels.layers import (
    backward_matrix,
    forward_matrix,
    inputs_with_ones,
    store_gradient,
)
from lightning_attnsent.nn.kernels.matmul import matrix, multiply, zeros
from lightning_attnsent.nn.kernels.runtime import (
    Floats,
    Kernel,
    aligned_empty,
    inlined,
    inner,
    threads,
)
from lightning_attnsent.nn.types import Attended

Mask = npt.NDArray[np.bool]


@inner
def _end(mask: Mask) -> int:
    """Where a text's padding begins."""
    end = len(mask)
    while end and not mask[end - 1]:
        end -= 1
    return end


@inlined
def _dot(a: Floats, b: Floats) -> np.float32:
    total = ZERO
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inner
def _own_queries(task: int, tasks: int, query: Floats) -> Floats:
    texts = range(task, len(query), tasks)
    inputs = inputs_with_ones(len(texts), query.shape[1])
    for r, text in enumerate(texts):
        copy(inputs[r], query[text])
    return inputs[:, : query.shape[1] + 1]


@Kernel
def _forward(
    task: int, tasks: int, query: Floats, keys: Floats, mask: Mask, parameters: Floats,
    context: Floats, weights: Floats, squashed: Floats,
) -> bool:  # fmt: skip
    """`squashed` gets tanh(W_q q + W_k h) for the backward pass, unless it has no rows."""
    size, width = keys.shape[2], squashed.shape[2]
    split = width * (size + 1)
    key_layer, v = forward_matrix(parameters[split : 2 * split], width), parameters[2 * split : -1]
    inputs = _own_queries(task, tasks, query)
    queries, projected = matrix(len(inputs), width), matrix(keys.shape[1], width)
    multiply(queries, inputs, forward_matrix(parameters[:split], width), False)
    for r, text in enumerate(range(task, len(keys), tasks)):
        end, q, a, pooled = _end(mask[text]), queries[r], weights[text], context[text]
        add(q, key_layer[size])  # the keys' bias, once for a text and not once for each token
        multiply(projected, keys[text, :end, :size], key_layer, False)
        clear(a)
        highest, total = np.float32(-np.inf), ZERO
        for t in range(end):
            k = projected[t, :width]
            for j in range(width):
                k[j] = tanh(q[j] + k[j])
            if len(squashed):
                copy(squashed[text, t], k)
            a[t] = _dot(v, k) if mask[text, t] else np.float32(-np.inf)
            highest = max(highest, a[t])
        for t in range(end):
            a[t] = flush(np.exp(a[t] - highest))
            total += a[t]
        clear(pooled)
        for t in range(end):
            a[t] /= total
            weight, key = a[t], keys[text, t]
            for j in range(size):
                pooled[j] += weight * key[j]
    return True


@Kernel
def _backward(
    task: int, tasks: int, query: Floats, keys: Floats, mask: Mask, parameters: Floats,
    weights: Floats, squashed: Floats, d_context: Floats, d_weights: Floats, d_query: Floats,
    d_keys: Floats, d_parameters: Floats,
) -> bool:  # fmt: skip
    """`d_parameters` is empty if it is not needed."""
    time, size, width = keys.shape[1], keys.shape[2], squashed.shape[2]
    split = width * (size + 1)
    key_layer, v = backward_matrix(parameters[split : 2 * split], width), parameters[2 * split : -1]
    inputs = _own_queries(task, tasks, query)
    d_queries, d_layer = zeros(len(inputs), width), zeros(size + 1, width)
    d_projected, d_inputs = zeros(time, width), matrix(max(time, len(inputs)), size)
    da, dv = matrix(1, time)[0], zeros(1, width + 1)[0]
    for r, text in enumerate(range(task, len(keys), tasks)):
        end, dq, a, d_pooled = _end(mask[text]), d_queries[r], weights[text], d_context[text]
        for t in range(end):
            da[t] = d_weights[text, t] + _dot(d_pooled, keys[text, t])
        mean = _dot(a[:end], da)
        for t in range(end):
            d_score, s, dk = flush(a[t] * (da[t] - mean)), squashed[text, t], d_projected[t]
            for j in range(width):
                dk[j] = d_score * v[j] * (ONE - s[j] * s[j])
            for j in range(width):
                dv[j] += d_score * s[j]
            add(dq, dk[:width])
        multiply(d_inputs, d_projected[:end, :width], key_layer, False)
        for t in range(end):
            weight, d_key, through_score = a[t], d_keys[text, t], d_inputs[t]
            for j in range(size):
                d_key[j] = through_score[j] + weight * d_pooled[j]
        for t in range(end, time):
            clear(d_keys[text, t])
        if d_parameters.size:
            multiply(d_layer, keys[text, :end, :size].T, d_projected, True)
            add(d_layer[size], dq)
    multiply(d_inputs, d_queries[:, :width], backward_matrix(parameters[:split], width), False)
    for r, text in enumerate(range(task, len(keys), tasks)):
        copy(d_query[text], d_inputs[r, :size])
    if d_parameters.size:
        store_gradient(d_parameters[task, split : 2 * split], d_layer, width)
        multiply(d_layer, inputs.T, d_queries, False)
        store_gradient(d_parameters[task, :split], d_layer, width)
        copy(d_parameters[task, 2 * split :], dv[: width + 1])  # the softmax cancels v's bias
    return True


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, keep: bool, mask: Tensor, query: Tensor, keys: Tensor, *parameters: Tensor
    ) -> tuple[Tensor, Tensor]:
        (batch, time, _), width = keys.shape, len(parameters[0])
        context, weights = torch.empty_like(query), torch.empty(batch, time)
        squashed = aligned_empty(batch if keep else 0, time, width)
        ctx.flat = layers.flatten(parameters)
        ctx.shapes = [parameter.shape for parameter in parameters]
        _forward(min(threads(), batch), query, keys, mask, ctx.flat, context, weights, squashed)
        ctx.save_for_backward(query, keys, mask, weights, squashed)
        return context, weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_context: Tensor, d_weights: Tensor) -> tuple[Tensor | None, ...]:
        query, keys, mask, weights, squashed = ctx.saved_tensors
        tasks, for_parameters = min(threads(), len(keys)), any(ctx.needs_input_grad[4:])
        d_query, d_keys = torch.empty_like(query), aligned_empty(*keys.shape)
        d_flat = np.empty((tasks, len(ctx.flat) if for_parameters else 0), np.float32)
        _backward(
            tasks, query, keys, mask, ctx.flat, weights, squashed, d_context.contiguous(),
            d_weights.contiguous(), d_query, d_keys, d_flat,
        )  # fmt: skip
        found = layers.add_up(d_flat, ctx.shapes) if for_parameters else [None] * len(ctx.shapes)
        return None, None, d_query, d_keys, *found


def attend(linears: tuple[nn.Linear, ...], query: Tensor, keys: Tensor, mask: Tensor) -> Attended:
    """`linears` are W_q, W_k and v."""
    batch, time, size = keys.shape
    if size != linears[1].in_features:  # kernels do not check their indices
        raise ValueError(f"the attention takes keys of size {linears[1].in_features}")
    if query.shape != (batch, size) or mask.shape != (batch, time):
        query, mask = query.expand(batch, size), mask.expand(batch, time)
    parameters = []
    for layer in linears:
        weight, bias = layer.weight, layer.bias
        parameters += [weight, torch.zeros(len(weight)) if bias is None else bias]
    inputs = mask.bool().contiguous(), query.float().contiguous(), keys.contiguous()
    return Attended(*_Attention.apply(torch.is_grad_enabled(), *inputs, *parameters))
