"""The reference model as it is usually trained on a GPU: packed sequences, cuDNN, fused Adam."""

import statistics
import time
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Model(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embedding, self.gru = nn.Embedding(vocabulary, 64), nn.GRU(64, 128, batch_first=True)
        self.query, self.key = nn.Linear(128, 128), nn.Linear(128, 128)
        self.v, self.head = nn.Linear(128, 1), nn.Linear(128, 1)

    def forward(self, tokens: Tensor, lengths: Tensor, padding: Tensor) -> Tensor:
        packed, final = self.gru(pack_padded_sequence(self.embedding(tokens), lengths, True))
        states, _ = pad_packed_sequence(packed, batch_first=True)
        scores = self.v(torch.tanh(self.query(final[0])[:, None] + self.key(states)))[..., 0]
        weights = scores.masked_fill(padding, -torch.inf).softmax(dim=1)
        return self.head((weights[:, None] @ states)[:, 0])[:, 0]


def tokens_per_second(
    batches: Sequence[Sequence[Tensor]], vocabulary: int, device: str, half: bool
) -> float:
    """The median of three epochs after a first one. Batches are sorted and moved beforehand."""
    ready = []
    for tokens, lengths, targets, *_ in batches:
        lengths, order = lengths.sort(descending=True)  # packing wants the lengths on the CPU
        padding = (torch.arange(int(lengths[0])) >= lengths[:, None]).to(device)
        ready.append(
            (tokens[order].to(device), lengths, padding, targets[order].float().to(device))
        )
    model, seconds = Model(vocabulary).to(device), []
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler(device, enabled=half)
    for _ in range(4):
        start = time.perf_counter()
        for *inputs, targets in ready:
            optimizer.zero_grad()
            with torch.autocast(device, enabled=half):
                loss = nn.functional.binary_cross_entropy_with_logits(model(*inputs), targets)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        loss.item()  # waits for the device
        seconds.append(time.perf_counter() - start)
    return sum(int(batch[1].sum()) for batch in batches) / statistics.median(seconds[1:])
