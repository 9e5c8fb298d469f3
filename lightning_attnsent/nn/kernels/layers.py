"""Linear layers inside kernels.

A kernel gets its layers as one flat array, each layer's weight (outputs, inputs) followed by its
bias, and each task returns its gradients in the same order. Inputs get a last column of ones, which
makes the bias one more row of the transposed weight, in the product and in its gradient.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_attnsent.nn.kernels.cells import ONE, copy
from lightning_attnsent.nn.kernels.matmul import matrix, transpose, zeros
from lightning_attnsent.nn.kernels.runtime import Floats, inner


def flatten(parameters: Sequence[Tensor]) -> Floats:
    return np.concatenate([parameter.numpy() for parameter in parameters], axis=None)


def add_up(gradients: Floats, shapes: Sequence[torch.Size]) -> list[Tensor]:
    """Flat `gradients` (tasks, all parameters), summed over the tasks and cut into `shapes`."""
    total, start, parts = gradients[0], 0, []
    for other in gradients[1:]:
        total += other
    for shape in shapes:
        parts.append(torch.from_numpy(total[start : start + shape.numel()].reshape(shape)))
        start += shape.numel()
    return parts


@inner
def inputs_with_ones(rows: int, inputs: int) -> Floats:
    """Work space with ones in the column after the `inputs`."""
    result = matrix(rows, inputs + 1)
    for i in range(rows):
        result[i, inputs] = ONE
    return result


@inner
def backward_matrix(layer: Floats, outputs: int) -> Floats:
    """(outputs, inputs): the outputs' gradient, times this, is the inputs' gradient."""
    inputs = len(layer) // outputs - 1
    result = zeros(outputs, inputs)
    for i in range(outputs):
        copy(result[i], layer[i * inputs : (i + 1) * inputs])
    return result


@inner
def forward_matrix(layer: Floats, outputs: int) -> Floats:
    """(inputs + 1, outputs): inputs with ones, times this, are the layer's outputs."""
    inputs = len(layer) // outputs - 1
    result = zeros(inputs + 1, outputs)
    transpose(result, layer[: outputs * inputs].reshape(outputs, inputs), outputs, inputs)
    copy(result[inputs], layer[outputs * inputs :])
    return result


@inner
def store_gradient(d_layer: Floats, d_matrix: Floats, outputs: int) -> None:
    """Write the gradient of a `forward_matrix` in the order of its flat layer."""
    inputs = len(d_layer) // outputs - 1
    transpose(d_layer[: outputs * inputs].reshape(outputs, inputs), d_matrix, inputs, outputs)
    copy(d_layer[outputs * inputs :], d_matrix[inputs, :outputs])
