"""CPU kernels in Numba. They compute what `torch.nn` computes, on the same parameters.

Numba is slow to import, so the model code imports the submodules only when it uses them.
"""

import torch
from torch import Tensor, nn

from lightning_attnsent.nn.kernels.host import tune_process

__all__ = ["Accelerated", "set_fast", "tune_process"]


class Accelerated(nn.Module):
    """A module with a kernel beside its stock PyTorch path."""

    fast = True

    def use_kernel(self, inputs: Tensor) -> bool:
        return (
            self.fast
            and inputs.is_cpu
            and inputs.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
        )


def set_fast(network: nn.Module, fast: bool) -> None:
    """Switch every kernel in `network` on or off."""
    for module in network.modules():
        if isinstance(module, Accelerated):
            module.fast = fast
