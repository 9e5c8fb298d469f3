"""Running a network over many tokenized texts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from lightning_attnsent.data.batching import by_budget
from lightning_attnsent.nn import Classifier
from lightning_attnsent.text.chunks import Ints
from lightning_attnsent.text.tokens import Tokens

# On the CPU a batch's states should stay in the cache; a GPU needs many texts to be busy.
_CPU_TOKENS, _GPU_TOKENS = 32_768, 131_072


class Inputs(NamedTuple):
    rows: Ints
    tokens: Tensor  # (batch, time)
    lengths: Tensor  # (batch)


def batches(network: Classifier, texts: Tokens) -> Iterator[Inputs]:
    device = network.temperature.device
    for rows in by_budget(texts.lengths, _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS):
        tokens, lengths = (
            torch.from_numpy(texts.padded(rows)),
            torch.from_numpy(texts.lengths[rows]),
        )
        yield Inputs(rows, tokens.to(device), lengths.to(device))


@torch.inference_mode()
def logits_of(network: Classifier, texts: Tokens) -> Tensor:
    """(texts, classes), before calibration."""
    logits = network.temperature.new_empty(len(texts.lengths), network.classes)
    for rows, tokens, lengths in batches(network, texts):
        logits[torch.from_numpy(rows)] = network(tokens, lengths).logits.float()
    return logits


def probabilities_of(network: Classifier, texts: Tokens) -> npt.NDArray[np.float32]:
    return network.probabilities(logits_of(network, texts)).cpu().numpy()
