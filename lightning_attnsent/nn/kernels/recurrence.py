"""One recurrent layer with all its directions, forward and backward, for every cell.

A task takes some of the texts through all time steps of one direction, so threads never wait for
each other. It takes them longest first: those still running are then the first rows, and padding
costs nothing. It multiplies each distinct word by the input weights once, and adds at each step
what the token's `extra` channels contribute. While it computes a step, it has the processor fetch
the rows of the next.

Numba compiles each array expression into a loop nest of its own, which takes seconds. Hence the
plain loops.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_attnsent.nn.kernels import cells, layers
from lightning_attnsent.nn.kernels.cells import add, clear, copy, flush, step, step_back
from lightning_attnsent.nn.kernels.layers import (
    backward_matrix,
    forward_matrix,
    inputs_with_ones,
    store_gradient,
)
from lightning_attnsent.nn.kernels.matmul import matrix, multiply, zeros
from lightning_attnsent.nn.kernels.runtime import (
    Floats,
    Ints,
    Kernel,
    aligned_empty,
    inner,
    prefetch,
    threads,
)
from lightning_attnsent.nn.types import Embedded, Encoded

_CELLS = {"RNN_TANH": cells.RNN, "GRU": cells.GRU, "LSTM": cells.LSTM}
_BACKLOG = 128  # tokens gathered for one product into the recurrent weights' gradient


@inner
def _group(order: Ints, group: int, groups: int) -> Ints:
    """Every `groups`-th text, in `order`. Attention shares out the texts in the same way, so each
    thread finds its states in its own cache."""
    texts, count = np.empty(len(order), np.int64), 0
    for text in order:
        if text % groups == group:
            texts[count] = text
            count += 1
    return texts[:count]


@inner
def _position(length: int, t: int, way: int) -> int:
    """Where in a text its step `t` stands. Way 1 reads backwards."""
    return length - 1 - t if way else t


@inner
def _distinct(
    texts: Ints, lengths: Ints, index: Ints, vectors: Floats, size: int
) -> tuple[Ints, Ints, Floats]:
    """The distinct words of `texts`, the place of each word among them, and their vectors, which
    zeros fill up to `size`."""
    words, count = np.empty(len(texts) * index.shape[1], np.int64), 0
    place = np.empty(len(vectors), np.int64)
    for text in texts:
        for t in range(lengths[text]):
            place[index[text, t]] = -1
    for text in texts:
        for t in range(lengths[text]):
            if place[index[text, t]] < 0:
                words[count], place[index[text, t]] = index[text, t], count
                count += 1
    inputs = inputs_with_ones(count, size)
    for i in range(count):
        copy(inputs[i], vectors[words[i]])
        clear(inputs[i, vectors.shape[1] : size])
    return words[:count], place, inputs


@Kernel
def _forward(
    task: int, tasks: int, cell: int, order: Ints, lengths: Ints, index: Ints, vectors: Floats,
    extra: Floats, parameters: Floats, states: Floats, final: Floats, kept: Floats,
) -> bool:  # fmt: skip
    """`kept[task]` gets what the backward pass needs: a row for each real token, by step and then
    by text. It has no rows if no gradient is wanted."""
    ways, hidden, extra_size = states.shape[2], states.shape[3], extra.shape[2]
    size = vectors.shape[1] + extra_size
    way, texts = task % ways, _group(order, task // ways, tasks // ways)
    gates = parameters.shape[1] // (size + hidden + 2)  # the width of all gates together
    split = gates * (size + 1)
    _, place, inputs = _distinct(texts, lengths, index, vectors, size)
    # `x` has a row for each word, and then one for each text's token with its extra channels.
    x, u = matrix(len(inputs) + len(texts), gates), matrix(len(texts), gates)
    input_weights = forward_matrix(parameters[way, :split], gates)
    multiply(x, inputs[:, : size + 1], input_weights, False)
    extra_weights = input_weights[size - extra_size :]
    weights, live = forward_matrix(parameters[way, split:], gates), len(texts)
    h, c, extras = inputs_with_ones(live, hidden), zeros(live, hidden), matrix(live, extra_size)
    own_kept, done = kept[task] if kept.size else matrix(1, kept.shape[2]), 0
    for r in range(live):
        clear(h[r, :hidden])
    for t in range(lengths[texts[0]]):
        while lengths[texts[live - 1]] <= t:
            live -= 1
        multiply(u, h[:live, : hidden + 1], weights, False)
        if extra_size:
            for r in range(live):
                text, at = texts[r], _position(lengths[texts[r]], t, way)
                copy(extras[r], extra[text, at])
                copy(x[len(inputs) + r], x[place[index[text, at]], :gates])
            multiply(x[len(inputs) :], extras[:live, :extra_size], extra_weights, True)
        for r in range(live):
            text, state, at = texts[r], h[r, :hidden], _position(lengths[texts[r]], t, way)
            if t + 1 < lengths[text]:
                then = _position(lengths[text], t + 1, way)
                prefetch(x[place[index[text, then]], :gates])
                prefetch(states[text, then, way])
            row = len(inputs) + r if extra_size else place[index[text, at]]
            step(cell, x[row], u[r], state, c[r], own_kept[done if kept.size else 0])
            copy(states[text, at, way], state)
            done += 1
    for r, text in enumerate(texts):
        copy(final[text, way], h[r, :hidden])
        for t in range(lengths[text], index.shape[1]):
            clear(states[text, t, way])
    return True


@Kernel
def _backward(
    task: int, tasks: int, cell: int, order: Ints, lengths: Ints, index: Ints, vectors: Floats,
    extra: Floats, parameters: Floats, states: Floats, kept: Floats, d_states: Floats,
    d_final: Floats, d_parameters: Floats, d_words: Floats, word_ids: Ints,
) -> bool:  # fmt: skip
    """`d_words` gets the gradients of the task's distinct words, which are listed in `word_ids`.
    It, or `d_parameters`, is empty if it is not needed."""
    ways, hidden, extra_size = states.shape[2], states.shape[3], extra.shape[2]
    size = vectors.shape[1] + extra_size
    way, texts = task % ways, _group(order, task // ways, tasks // ways)
    gates = parameters.shape[1] // (size + hidden + 2)
    split = gates * (size + 1)
    words, place, inputs = _distinct(texts, lengths, index, vectors, size)
    weights, d_weights = backward_matrix(parameters[way, split:], gates), zeros(hidden + 1, gates)
    dh, dc = matrix(len(texts), hidden), zeros(len(texts), hidden)
    room = max(_BACKLOG, len(texts))
    dx, du, old_h = zeros(len(words), gates), zeros(room, gates), inputs_with_ones(room, hidden)
    extras, d_extra_weights = matrix(room, extra_size), zeros(extra_size, gates)
    dx_of_token = zeros(room if extra_size else 0, gates)
    for r, text in enumerate(texts):
        copy(dh[r], d_final[text, way])
    live = filled = first_kept = 0  # the last is step t's first row of `kept`
    for text in texts:
        first_kept += lengths[text]
    for t in range(lengths[texts[0]] - 1, -1, -1):
        while live < len(texts) and lengths[texts[live]] > t:
            live += 1
        first_kept -= live
        for r in range(live):
            text, gradient, row = texts[r], dh[r], filled + r
            at, old = _position(lengths[text], t, way), old_h[row, :hidden]
            incoming, d_word = d_states[text, at, way], dx[place[index[text, at]], :gates]
            for j in range(hidden):
                gradient[j] = flush(gradient[j] + incoming[j])
            if t:
                before = _position(lengths[text], t - 1, way)
                copy(old, states[text, before, way])
                prefetch(kept[task, first_kept - live + r])  # a few rows off where a text ends
                prefetch(d_states[text, before, way])
                prefetch(dx[place[index[text, before]], :gates])
            else:
                clear(old)
            d_token = dx_of_token[row, :gates] if extra_size else d_word
            if extra_size:
                clear(d_token)
            step_back(cell, kept[task, first_kept + r], old, gradient, dc[r], d_token, du[row])
            if extra_size:
                add(d_word, d_token)
                copy(extras[row], extra[text, at])
        if t:
            multiply(dh, du[filled : filled + live, :gates], weights, True)
        filled += live
        if filled + len(texts) > room or t == 0:
            if d_parameters.size:
                multiply(d_weights, old_h[:filled, : hidden + 1].T, du, True)
                multiply(d_extra_weights, extras[:filled, :extra_size].T, dx_of_token, True)
            filled = 0
    if d_parameters.size:
        store_gradient(d_parameters[task, split:], d_weights, gates)
        d_weights = matrix(size + 1, gates)
        multiply(d_weights, inputs[:, : size + 1].T, dx, False)
        for i in range(extra_size):
            copy(d_weights[size - extra_size + i], d_extra_weights[i])
        store_gradient(d_parameters[task, :split], d_weights, gates)
    if d_words.size:
        d_inputs = matrix(len(words), size)
        multiply(d_inputs, dx[:, :gates], backward_matrix(parameters[way, :split], gates), False)
        for i, word in enumerate(words):
            word_ids[task, i] = word
            copy(d_words[task, i], d_inputs[i, : size - extra_size])
    return True


@Kernel
def _collect(task: int, tasks: int, d_words: Floats, word_ids: Ints, d_vectors: Floats) -> bool:
    """Add up the words' gradients. Each task owns a range of the rows of `d_vectors`."""
    first, end = len(d_vectors) * task // tasks, len(d_vectors) * (task + 1) // tasks
    for word in range(first, end):
        clear(d_vectors[word])
    for source in range(len(word_ids)):
        for i in range(word_ids.shape[1]):
            if first <= word_ids[source, i] < end:
                add(d_vectors[word_ids[source, i]], d_words[source, i])
    return True


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, cell: int, keep: bool, lengths: Ints, index: Ints, extra: Floats,
        vectors: Tensor, *parameters: Tensor,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        (batch, time), ways, hidden = index.shape, len(parameters) // 4, parameters[2].shape[1]
        groups = min(max(1, threads() // ways), batch)  # of texts
        tasks, tokens = groups * ways, int(max(lengths[g::groups].sum() for g in range(groups)))
        states, final = (
            aligned_empty(batch, time, ways * hidden),
            torch.empty(batch, ways * hidden),
        )
        kept = aligned_empty(tasks, tokens if keep else 0, cells.KEPT[cell] * hidden)
        ctx.texts = cell, np.argsort(-lengths, kind="stable"), lengths, index
        ctx.extra, ctx.flat = extra, layers.flatten(parameters).reshape(ways, -1)
        ctx.shapes = [parameter.shape for parameter in parameters]
        outputs = _by_way(states, ways), _by_way(final, ways)
        _forward(tasks, *ctx.texts, vectors, ctx.extra, ctx.flat, *outputs, kept)
        ctx.save_for_backward(vectors, states, kept)
        return states, final

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor, d_final: Tensor) -> tuple[Tensor | None, ...]:
        (vectors, states, kept), ways = ctx.saved_tensors, len(ctx.flat)
        tasks, tokens, _ = kept.shape
        for_vectors, for_parameters = ctx.needs_input_grad[5], any(ctx.needs_input_grad[6:])
        words = min(tokens, len(vectors)) if for_vectors else 0
        d_words = np.empty((tasks, words, vectors.shape[1]), np.float32)
        word_ids = np.full((tasks, words), -1)
        d_flat = np.empty((tasks, ctx.flat.shape[1] if for_parameters else 0), np.float32)
        _backward(
            tasks, *ctx.texts, vectors, ctx.extra, ctx.flat, _by_way(states, ways), kept,
            _by_way(d_states, ways), _by_way(d_final, ways), d_flat, d_words, word_ids,
        )  # fmt: skip
        gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if for_vectors:
            gradients[5] = torch.empty_like(vectors)
            _collect(threads(), d_words, word_ids, gradients[5])
        if for_parameters:
            gradients[6:] = layers.add_up(d_flat.reshape(tasks // ways, -1), ctx.shapes)
        return tuple(gradients)


def _by_way(states: Tensor, ways: int) -> Floats:
    """(..., ways * hidden) -> (..., ways, hidden)."""
    return states.contiguous().numpy().reshape(*states.shape[:-1], ways, -1)


def recur(directions: Sequence[Any], inputs: Embedded, lengths: Tensor) -> Encoded:
    """Run one-layer `torch.nn` modules: the first forwards, and any second one backwards.
    The states are zero at padding."""
    if inputs.extra is not None and inputs.extra.requires_grad:  # the kernel gives it no gradient
        inputs = Embedded(inputs.dense())
    vectors, sizes = inputs.vectors.flatten(0, -2).contiguous(), lengths.numpy().astype(np.int64)
    if inputs.index is None:
        index = np.arange(len(vectors)).reshape(inputs.vectors.shape[:2])
    else:
        index = inputs.index.numpy().astype(np.int64, order="C")
    extra = np.empty((*index.shape, 0), np.float32)
    if inputs.extra is not None:
        extra = inputs.extra.float().expand(*index.shape, -1).contiguous().numpy()
    # Kernels do not check their indices.
    if sizes.shape != index.shape[:1] or not 1 <= sizes.min() <= sizes.max() <= index.shape[1]:
        raise ValueError("each text needs a length between 1 and the batch's width")
    if index.view(np.uint64).max() >= len(vectors):  # where a negative number is huge
        raise IndexError("a token has no vector")
    if vectors.shape[1] + extra.shape[2] != directions[0].input_size:
        raise ValueError(f"the encoder takes vectors of size {directions[0].input_size}")
    parameters = [
        parameter
        for way in directions
        for parameter in (way.weight_ih_l0, way.bias_ih_l0, way.weight_hh_l0, way.bias_hh_l0)
    ]
    cell, keep = _CELLS[directions[0].mode], torch.is_grad_enabled()
    return Encoded(*_Recurrence.apply(cell, keep, sizes, index, extra, vectors, *parameters))
