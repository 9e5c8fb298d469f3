"""The reference model in stock PyTorch at its best: length-sorted, padded, fused Adam.

stock_torch.py train TOKENS.npz CELL WIDTH LAYERS DIRECTIONS EPOCHS, or predict TEXTS.json
"""

import json
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence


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
    start = time.perf_counter()
    for tokens, lengths, targets in batches * epochs:
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            model(tokens, lengths), targets.float()
        ).backward()
        optimizer.step()
    return (
        epochs
        * sum(int(lengths.sum()) for _, lengths, _ in batches)
        / (time.perf_counter() - start)
    )


@torch.inference_mode()
def predict(path: str) -> float:
    """Seconds from raw texts to probabilities."""
    texts, split = json.loads(Path(path).read_bytes()), re.compile(r"\w+(?:'\w+)*|\S").findall
    counts = Counter(word for text in texts[::5] for word in split(text.lower()))
    known = {word: i for i, (word, _) in enumerate(counts.most_common(29_999), start=1)}
    model = Model(30_000).eval()
    start = time.perf_counter()
    ids = [np.array([known.get(word, 0) for word in split(text.lower())]) for text in texts]
    lengths = torch.tensor([len(text) for text in ids])
    probabilities = torch.empty(len(ids))
    for rows in lengths.argsort().split(64):
        tokens = pad_sequence(
            [torch.from_numpy(ids[row]) for row in rows.tolist()], batch_first=True
        )
        probabilities[rows] = model(tokens, lengths[rows]).sigmoid()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(train(*sys.argv[2:]) if sys.argv[1] == "train" else predict(sys.argv[2]))
