"""What a model says about a text."""

from dataclasses import dataclass
from enum import StrEnum
from string import punctuation
from typing import NamedTuple


class Method(StrEnum):
    """How words are weighed. All but attention are signed."""

    DELETION = "deletion"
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

    A signed weight is what a word adds to the log-odds of the predicted label, so a negative one
    pushes towards the other classes. Unsigned weights say only where the model looked.
    """

    text: str
    words: list[Word]
    prediction: Prediction
    method: str
    signed: bool
    true_label: str | None = None

    def strongest(self, sign: int) -> list[str]:
        """Up to three words that speak most for (`sign=1`) or against (-1) the prediction."""
        ranked = sorted(self.words, key=lambda word: -sign * word.weight)
        words = (self.text[start:end] for start, end, weight in ranked if sign * weight > 0.1)
        return list(dict.fromkeys(word for word in words if word.strip(punctuation)))[:3]

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from lightning_attnsent.reporting.heatmap import explanation_html

        return explanation_html(self)
