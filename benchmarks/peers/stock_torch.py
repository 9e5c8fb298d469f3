"""The reference model in stock PyTorch at its best: length-sorted, padded, fused Adam, warmed up,
with our allocator settings and tokenizer, and with denormal numbers flushed to zero.

stock_torch.py train TOKENS.npz CELL WIDTH LAYERS DIRECTIONS EPOCHS, or predict RUN TEXTS.json
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lightning_attnsent import Predictor
from lightning_attnsent.nn.kernels import tune_process


class Model(nn.Module):
    def __init__(
        self, vocabulary: int, cell: str = "GRU", width: int = 128, layers: int = 1, ways: int = 1
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 64)
        self.rnn = getattr(nn, cell)(64, width, layers, batch_first=True, bidirectional=ways == 2)
        size = width * ways
        self.query, self.key = nn.Linear(size, size), nn.Linear(size, size)
        self.v, self.head = nn.Linear(size, 1), nn.Linear(size, 1)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        states, _ = self.rnn(self.embedding(tokens))
        final = states[torch.arange(len(tokens)), lengths - 1]
        scores = self.v(torch.tanh(self.query(final)[:, None] + self.key(states)))[..., 0]
        padding = torch.arange(tokens.shape[1]) >= lengths[:, None]
        weights = scores.masked_fill(padding, -torch.inf).softmax(dim=1)
        return self.head((weights[:, None] @ states)[:, 0])[:, 0]


def train(path: str, cell: str, *sizes: str) -> float:
    """Tokens per second, over batches that are padded beforehand."""
    *shape, epochs = map(int, sizes)
    data = np.load(path)
    batches = [
        [torch.from_numpy(data[f"{name}{i}"]) for name in ("tokens", "lengths", "targets")]
        for i in range(data["batches"])
    ]
    model = Model(int(data["vocabulary"]), cell, *shape)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def run(batches: list[list[Tensor]]) -> None:
        for tokens, lengths, targets in batches:
            optimizer.zero_grad()
            logits = model(tokens, lengths)
            nn.functional.binary_cross_entropy_with_logits(logits, targets.float()).backward()
            optimizer.step()

    run(batches[:5])
    start = time.perf_counter()
    run(batches * epochs)
    seconds = time.perf_counter() - start
    return epochs * sum(int(lengths.sum()) for _, lengths, _ in batches) / seconds


@torch.inference_mode()
def predict(run: str, path: str) -> float:
    """Seconds from raw texts to probabilities."""
    texts, tokenizer = json.loads(Path(path).read_bytes()), Predictor.load(run).tokenizer
    model = Model(tokenizer.size).eval()

    def classify(texts: list[str]) -> Tensor:
        tokens = tokenizer.encode(texts)
        lengths, probabilities = torch.from_numpy(tokens.lengths), torch.empty(len(texts))
        for rows in lengths.argsort().split(64):
            padded = torch.from_numpy(tokens.padded(rows.numpy()))
            probabilities[rows] = model(padded, lengths[rows]).sigmoid()
        return probabilities

    classify(texts[:64])
    start = time.perf_counter()
    classify(texts)
    return time.perf_counter() - start


if __name__ == "__main__":
    tune_process()
    torch.set_flush_denormal(True)  # before the threads start, so that they inherit it
    print(train(*sys.argv[2:]) if sys.argv[1] == "train" else predict(*sys.argv[2:]))
