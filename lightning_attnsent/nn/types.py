"""What the layers hand to each other, and the ranges of their settings."""

from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from annotated_types import Ge, Gt, Lt
from torch import Tensor

Size = Annotated[int, Gt(0)]
Share = Annotated[float, Ge(0), Lt(1)]


class Embedded(NamedTuple):
    """Token vectors: (batch, time, size), or a table (words, size) with an `index` (batch, time).

    A batch of reviews holds each word about four times. From the second form, the kernels do the
    work that depends on the word alone only once. `extra` (batch, time, more) holds any further
    channels, which differ between the occurrences of a word.
    """

    vectors: Tensor
    index: Tensor | None = None  # type: ignore[assignment]
    extra: Tensor | None = None

    def dense(self) -> Tensor:
        """(batch, time, size + more)."""
        own = self.vectors if self.index is None else F.embedding(self.index, self.vectors)
        return own if self.extra is None else torch.cat([own, self.extra], dim=2)


class Encoded(NamedTuple):
    states: Tensor  # (batch, time, size)
    final: Tensor  # (batch, size)


class Attended(NamedTuple):
    context: Tensor  # (batch, size)
    weights: Tensor  # (batch, time)


class Classified(NamedTuple):
    logits: Tensor  # (batch, classes), before calibration
    weights: Tensor  # (batch, time)
    states: Tensor  # (batch, time, size)


def real_tokens(lengths: Tensor, time: int) -> Tensor:
    """The mask (batch, time): true at tokens, false at padding."""
    return torch.arange(time, device=lengths.device) < lengths[:, None]
