"""The whole network: embed, encode, attend, classify."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_attnsent.nn.attention import Attention, NoAttention
from lightning_attnsent.nn.embeddings import Embedding
from lightning_attnsent.nn.encoders import Encoder, RecurrentEncoder
from lightning_attnsent.nn.evidence import NgramEvidence
from lightning_attnsent.nn.types import Classified, Embedded, real_tokens


class Classifier(nn.Module):
    """The encoder's final state asks, its states answer, and their context alone is classified.

    Two classes share one sigmoid unit: the first class's logit is fixed at zero.
    """

    temperature: Tensor

    def __init__(
        self,
        embedding: Embedding,
        encoder: Encoder,
        attention: Attention,
        classes: int,
        evidence: NgramEvidence | None = None,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.embedding = embedding
        self.evidence = evidence
        self.encoder = encoder
        self.attention = attention
        self.head = nn.Linear(encoder.output_size, 1 if classes == 2 else classes)
        self.register_buffer("temperature", torch.ones(()))

    @property
    def attends(self) -> bool:
        return not isinstance(self.attention, NoAttention)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Classified:
        """`tokens` is (batch, time), padded at the end; `lengths` is (batch), each at least 1."""
        return self.classify(self.embed(tokens, lengths), lengths)

    def embed(self, tokens: Tensor, lengths: Tensor) -> Embedded:
        embedded = self.embedding(tokens, lengths)
        return embedded.beside(self.evidence(tokens)) if self.evidence else embedded

    def classify(self, embedded: Embedded, lengths: Tensor, dropout: float = 0.0) -> Classified:
        states, final = self.encoder(embedded, lengths)
        context, weights = self.attention(final, states, real_tokens(lengths, states.shape[1]))
        logits = self._per_class(self.head(F.dropout(context, dropout, self.training)))
        return Classified(logits, weights, states)

    def warm_up(self) -> None:
        """Load the kernels now, and not in the first training step."""
        size = self.embedding.output_size + (self.evidence.output_size if self.evidence else 0)
        vectors = torch.zeros(4, 2, size, requires_grad=True)
        logits = self.classify(Embedded(vectors), torch.full((4,), 2)).logits
        torch.autograd.grad(logits.sum(), vectors)

    def probabilities(self, logits: Tensor) -> Tensor:
        """Calibrated probabilities (batch, classes)."""
        return (logits.float() / self.temperature).softmax(dim=-1)

    def contributions(self, output: Classified, lengths: Tensor) -> Tensor:
        """Each token's share (batch, time, classes) of the logits, less the head's bias."""
        if not self.attends and isinstance(self.encoder, RecurrentEncoder):
            shares = self.encoder.increments(output.states, lengths)
        else:
            shares = output.weights[..., None] * output.states
        return self._per_class(F.linear(shares, self.head.weight))

    def _per_class(self, scores: Tensor) -> Tensor:
        return F.pad(scores, (1, 0)) if self.classes == 2 else scores
