"""Encoders turn token vectors into states that know their context."""

import torch
from torch import Tensor, nn

from lightning_attnsent.nn.kernels import Accelerated
from lightning_attnsent.nn.types import Embedded, Encoded, Share, Size, real_tokens


class Encoder(nn.Module):
    """Takes `input_size`, sets `output_size`, and keeps padding out of the real tokens' states."""

    output_size: int

    def forward(self, inputs: Embedded, lengths: Tensor) -> Encoded:
        raise NotImplementedError


class RecurrentEncoder(Encoder, Accelerated):
    """A stack of recurrent layers. The final state joins the last state of each direction.

    Each direction is a `torch.nn` module of its own, and the backward one reads every text from its
    own end. Padding then always comes last, so no batch needs packing, which is slow on the CPU
    and needs the lengths on the host with CUDA.
    """

    cell: type[nn.RNN | nn.GRU | nn.LSTM]

    def __init__(
        self,
        input_size: int,
        hidden_size: Size,
        num_layers: Size = 1,
        bidirectional: bool = False,
        dropout: Share = 0.0,
    ) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.output_size = hidden_size * (1 + bidirectional)
        self.dropout = nn.Dropout1d(dropout)
        self.layers = nn.ModuleList(
            nn.ModuleList(self._direction(size) for _ in range(1 + bidirectional))
            for size in [input_size] + [self.output_size] * (num_layers - 1)
        )

    def _direction(self, input_size: int) -> nn.RNNBase:
        module = self.cell(input_size, self.hidden_size, batch_first=True)
        input_weights, recurrent_weights, *biases = module.parameters()
        nn.init.xavier_normal_(input_weights)
        nn.init.orthogonal_(recurrent_weights)
        for bias in biases:
            nn.init.zeros_(bias)
        return module

    def forward(self, inputs: Embedded, lengths: Tensor) -> Encoded:
        for depth, layer in enumerate(self.layers):
            if depth:  # drops whole channels of a text, the same at every step
                inputs = Embedded(self.dropout(inputs.vectors.transpose(1, 2)).transpose(1, 2))
            ways = [
                self._run(m, inputs, lengths, way == 1) for way, m in enumerate(layer.children())
            ]
            inputs = Embedded(torch.cat(ways, dim=2) if len(ways) > 1 else ways[0])
        last = _pick(ways[0], lengths[:, None] - 1)[:, 0]
        return Encoded(inputs.vectors, torch.cat([last, *(way[:, 0] for way in ways[1:])], dim=1))

    def _run(self, module: nn.Module, inputs: Embedded, lengths: Tensor, reverse: bool) -> Tensor:
        assert isinstance(module, nn.RNNBase)
        if self.use_kernel(inputs.vectors):
            from lightning_attnsent.nn.kernels.recurrence import recur

            return recur(module, inputs.vectors, inputs.index, lengths, reverse)
        dense = inputs.dense()
        if not reverse:
            return module(dense)[0]
        mirror = (lengths[:, None] - 1 - torch.arange(dense.shape[1], device=dense.device)).clamp(
            min=0
        )
        return _pick(module(_pick(dense, mirror))[0], mirror)

    def increments(self, states: Tensor, lengths: Tensor) -> Tensor:
        """How each token changed the state (batch, time, size). They add up to the final state."""
        mask = real_tokens(lengths, states.shape[1])[..., None]
        ahead, back = (states * mask).tensor_split([self.hidden_size], dim=2)
        ahead = ahead.diff(dim=1, prepend=torch.zeros_like(ahead[:, :1]))
        back = -back.diff(dim=1, append=torch.zeros_like(back[:, :1]))
        return torch.cat([ahead, back], dim=2) * mask


def _pick(sequences: Tensor, steps: Tensor) -> Tensor:
    """sequences[b, steps[b, t]] for every b and t."""
    return sequences.gather(1, steps[..., None].expand(-1, -1, sequences.shape[2]))


class RNNEncoder(RecurrentEncoder):
    """Elman's network with tanh."""

    cell = nn.RNN


class GRUEncoder(RecurrentEncoder):
    """Gated recurrent units (Cho et al., 2014)."""

    cell = nn.GRU


class LSTMEncoder(RecurrentEncoder):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997). Its states are h, not the cell."""

    cell = nn.LSTM
