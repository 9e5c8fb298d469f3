"""What a model says about a text."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Method(StrEnum):
    """How words are weighed. All but attention are signed."""

    CONTRIBUTIONS = "contributions"
    ATTENTION = "attention"
    INTEGRATED_GRADIENTS = "integrated-gradients"
    LEAVE_ONE_OUT = "leave-one-out"


@dataclass(frozen=True, slots=True)
class Prediction:
    """`flag` is empty for an ordinary text, else `empty`, `unknown words` or `truncated`."""

    label: str
    confidence: float
    probabilities: dict[str, float]
    flag: str = ""

    def flags(self, unsure_below: float | None = None) -> list[str]:
        unsure = "unsure" if self.confidence < (unsure_below or 0) else ""
        return [flag for flag in (self.flag, unsure) if flag]


class Word(NamedTuple):
    """`text[start:end]` of the original text, and its weight."""

    start: int
    end: int
    weight: float


@dataclass(frozen=True)
class Explanation:
    """Weights on the words of a text, in reading order and without overlap.

    Signed weights speak for (positive) or against (negative) the predicted label. Unsigned ones
    say only where the model looked.
    """

    text: str
    words: list[Word]
    prediction: Prediction
    method: str
    signed: bool
    true_label: str | None = None
