"""Encoders turn token vectors into states, each of which depends on the tokens around it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_attnsent.nn import kernels
from lightning_attnsent.nn.types import Embedded, Encoded, Share, Size, real_tokens

_LSTM_MEMORY = 50  # steps, at most, before training


class Encoder(nn.Module):
    """Takes `input_size`, sets `output_size`, and keeps padding out of the real tokens' states."""

    output_size: int

    def forward(self, inputs: Embedded, lengths: Tensor) -> Encoded:
        raise NotImplementedError


class RecurrentEncoder(Encoder, kernels.Accelerated):
    """A stack of recurrent layers. The final state joins the last state of each direction.

    Each direction is a `torch.nn` module of its own, and the backward one reads every text from its
    own end. Padding then always comes last, so no batch needs packing, which is slow on the CPU
    and needs the lengths on the host with CUDA.
    """

    cell: type[nn.RNN | nn.GRU | nn.LSTM]
    gain = 1.0  # of the initial weights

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
        nn.init.xavier_normal_(input_weights, self.gain)
        nn.init.orthogonal_(recurrent_weights, self.gain)
        for bias in biases:
            nn.init.zeros_(bias)
        return module

    def forward(self, inputs: Embedded, lengths: Tensor) -> Encoded:
        first, *later = self.layers
        run = kernels.recur if self.use_kernel(inputs.vectors) else _recur
        encoded = run(list(first.children()), inputs, lengths)
        for layer in later:
            # Drops whole channels of a text, the same at every step.
            dropped = self.dropout(encoded.states.transpose(1, 2)).transpose(1, 2)
            encoded = run(list(layer.children()), Embedded(dropped), lengths)
        return encoded

    def increments(self, states: Tensor, lengths: Tensor) -> Tensor:
        """How each token changed the state (batch, time, size). They add up to the final state."""
        mask = real_tokens(lengths, states.shape[1])[..., None]
        ahead, back = (states * mask).tensor_split([self.hidden_size], dim=2)
        ahead = ahead.diff(dim=1, prepend=torch.zeros_like(ahead[:, :1]))
        back = -back.diff(dim=1, append=torch.zeros_like(back[:, :1]))
        return torch.cat([ahead, back], dim=2) * mask


def _recur(directions: Sequence[nn.Module], inputs: Embedded, lengths: Tensor) -> Encoded:
    """One layer: its first module reads the texts forwards, and any second one backwards."""
    vectors, last = inputs.dense(), lengths[:, None] - 1
    ahead = directions[0](vectors)[0]
    final = _pick(ahead, last)[:, 0]
    if len(directions) == 1:
        return Encoded(ahead, final)
    mirror = (last - torch.arange(vectors.shape[1], device=vectors.device)).clamp(min=0)
    back = _pick(directions[1](_pick(vectors, mirror))[0], mirror)
    return Encoded(torch.cat([ahead, back], dim=2), torch.cat([final, back[:, 0]], dim=1))


def _pick(sequences: Tensor, steps: Tensor) -> Tensor:
    """sequences[b, steps[b, t]] for every b and t."""
    return sequences.gather(1, steps[..., None].expand(-1, -1, sequences.shape[2]))


class RNNEncoder(RecurrentEncoder):
    """Elman's network with tanh.

    With no gates to limit them, its states saturate and it stops learning, unless its weights start
    small and change slowly.
    """

    cell = nn.RNN
    gain = 0.3
    learning_rate_factor = 0.1


class GRUEncoder(RecurrentEncoder):
    """Gated recurrent units (Cho et al., 2014)."""

    cell = nn.GRU


class LSTMEncoder(RecurrentEncoder):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997). Its states are h, not the cell."""

    cell = nn.LSTM

    def _direction(self, input_size: int) -> nn.RNNBase:
        """Each unit starts by remembering for a random number of steps (Tallec and Ollivier, 2018).
        With biases of zero, all would lose half of their memory at each step."""
        module = super()._direction(input_size)
        write, forget, _, _ = module.get_parameter("bias_ih_l0").detach().chunk(4)
        forget.uniform_(1, _LSTM_MEMORY).log_()
        write.copy_(-forget)
        return module
