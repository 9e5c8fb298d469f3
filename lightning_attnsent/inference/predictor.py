"""Predictions and explanations from a trained model. Imports neither Lightning nor W&B."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

import numpy as np
import numpy.typing as npt
import torch

from lightning_attnsent.checkpoint import Facts, load_model
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference import explaining
from lightning_attnsent.inference.results import Explanation, Method, Prediction, Word
from lightning_attnsent.inference.running import probabilities_of
from lightning_attnsent.inference.texts import as_texts
from lightning_attnsent.nn import Classifier
from lightning_attnsent.nn.kernels import set_fast
from lightning_attnsent.text.chunks import Ints
from lightning_attnsent.text.tokens import Tokenizer, Tokens


class Predictor:
    """A trained model, ready for texts. `facts` tell of its training data and scores."""

    def __init__(
        self,
        network: Classifier,
        tokenizer: Tokenizer,
        labels: list[str],
        facts: Facts | None = None,
    ) -> None:
        self.network, self.tokenizer, self.labels = network.eval(), tokenizer, labels
        self.facts = facts or Facts()

    @classmethod
    def load(
        cls, run: str | Path, device: str = "cpu", fast: bool = True, allow: Collection[str] = ()
    ) -> Self:
        """Load a run's folder or a checkpoint.

        `fast=False` uses stock PyTorch, which starts sooner and runs slower. `allow` lists the
        classes from outside this package that the checkpoint may build.
        """
        card, network = load_model(run, allow)
        set_fast(network, fast)
        tokenizer = Tokenizer(card.tokenizer, card.max_tokens)
        try:
            network.to(device)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"The device {device} is not available. Use cpu.") from error
        return cls(network.requires_grad_(False), tokenizer, card.labels, card.facts)

    def probabilities(self, texts: str | Iterable[str]) -> npt.NDArray[np.float32]:
        """Calibrated probabilities (texts, classes), with the classes in the order of `labels`."""
        return probabilities_of(self.network, self.tokenizer.encode(as_texts(texts)))

    def decide(self, probabilities: npt.NDArray[np.float32]) -> Ints:
        """The position in `labels` of each row's predicted class."""
        return self.network.decide(torch.from_numpy(probabilities)).numpy()

    def predict(self, texts: str | Iterable[str]) -> list[Prediction]:
        """One prediction for each text, in order."""
        tokens = self.tokenizer.encode(as_texts(texts))
        return self._predictions(tokens, probabilities_of(self.network, tokens))

    def explain(self, text: str, method: Method | str = Method.DELETION) -> Explanation:
        """How much each word spoke for or against the predicted label."""
        return self.explain_all([text], method)[0]

    def explain_all(
        self, texts: Iterable[str], method: Method | str = Method.DELETION
    ) -> list[Explanation]:
        """One explanation for each text, in order."""
        if method not in list(Method):
            raise UserError(f"There is no method {method}. Choose from {', '.join(Method)}.")
        texts, method = as_texts(texts), Method(method)
        if method is Method.ATTENTION and not self.network.attends:
            raise UserError("This model has no attention. Use the default method.")
        segmented = [self.tokenizer.segment(text) for text in texts]
        tokens = self.tokenizer.encode(texts)
        probabilities = probabilities_of(self.network, tokens)
        weights = explaining.word_weights(
            self.network, method, segmented, self.decide(probabilities), self.tokenizer.unknown
        )
        return [
            Explanation(
                text,
                [
                    Word(*span, weight)
                    for span, weight in zip(words.spans, row.tolist(), strict=False)
                ],
                prediction,
                method.value,
                signed=method is not Method.ATTENTION,
            )
            for text, words, row, prediction in zip(
                texts, segmented, weights, self._predictions(tokens, probabilities), strict=True
            )
        ]

    def _predictions(
        self, tokens: Tokens, probabilities: npt.NDArray[np.float32]
    ) -> list[Prediction]:
        known = np.logical_or.reduceat(tokens.ids != self.tokenizer.unknown, tokens.starts)
        flags = np.where(tokens.counts > tokens.lengths, "truncated", "")
        flags = np.where(tokens.counts == 0, "empty", np.where(known, flags, "unknown words"))
        return [
            Prediction(self.labels[best], row[best], dict(zip(self.labels, row, strict=True)), flag)
            for row, best, flag in zip(
                probabilities.tolist(),
                self.decide(probabilities).tolist(),
                flags.tolist(),
                strict=True,
            )
        ]
