"""CPU kernels in Numba. They compute what `torch.nn` computes, on the same parameters.

Numba is slow to import, so `recur` and `attend` import their kernels when they are first called.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_attnsent.nn.kernels.host import tune_process
from lightning_attnsent.nn.types import Attended, Embedded, Encoded

__all__ = ["Accelerated", "attend", "recur", "set_fast", "tune_process"]


class Accelerated(nn.Module):
    """A module with a kernel beside its stock PyTorch path."""

    fast = True

    def use_kernel(self, inputs: Tensor) -> bool:
        """Also in mixed precision, where the kernels keep to float32 and are still faster."""
        return self.fast and inputs.is_cpu and inputs.dtype == torch.float32


def set_fast(network: nn.Module, fast: bool) -> None:
    """Switch every kernel in `network` on or off."""
    for module in network.modules():
        if isinstance(module, Accelerated):
            module.fast = fast


def recur(directions: Sequence[nn.Module], inputs: Embedded, lengths: Tensor) -> Encoded:
    """One recurrent layer, from a one-layer `torch.nn` module for each direction."""
    from lightning_attnsent.nn.kernels import recurrence

    return recurrence.recur(directions, inputs, lengths)


def attend(linears: tuple[nn.Linear, ...], query: Tensor, keys: Tensor, mask: Tensor) -> Attended:
    """Additive attention, from the layers W_q, W_k and v."""
    from lightning_attnsent.nn.kernels import additive

    return additive.attend(linears, query, keys, mask)
