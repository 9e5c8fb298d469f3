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
    """Embeds the tokens, encodes them, pools the states by attention with the final state as the
    query, and classifies the pooled context.

    Two classes share one sigmoid unit: the first class's logit is fixed at zero.
    """

    temperature: Tensor
    calibration_bias: Tensor  # (classes)
    decision_weights: Tensor  # (classes)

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
        self.register_buffer("calibration_bias", torch.zeros(classes))
        self.register_buffer("decision_weights", torch.ones(classes))

    @property
    def attends(self) -> bool:
        return not isinstance(self.attention, NoAttention)

    def forward(
        self,
        tokens: Tensor,
        lengths: Tensor,
        *,
        evidence: Tensor | None = None,
        noise: Tensor | None = None,
        dropout: float = 0.0,
    ) -> Classified:
        """`tokens` is (batch, time), padded at the end; `lengths` is (batch), each at least 1.

        Training may replace the n-gram `evidence`, add `noise` to the token vectors, and apply
        `dropout` to the context.
        """
        return self.classify(self.embed(tokens, lengths, evidence, noise), lengths, dropout)

    def embed(
        self,
        tokens: Tensor,
        lengths: Tensor,
        evidence: Tensor | None = None,
        noise: Tensor | None = None,
    ) -> Embedded:
        embedded = self.embedding(tokens, lengths)
        if noise is not None:
            embedded = Embedded(embedded.dense() + noise)
        if self.evidence:
            extra = self.evidence(tokens) if evidence is None else evidence
            embedded = embedded._replace(extra=extra)
        return embedded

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
        return (logits.float() / self.temperature + self.calibration_bias).softmax(dim=-1)

    def decide(self, probabilities: Tensor) -> Tensor:
        """The predicted classes (batch): the likeliest, unless rare classes are favoured."""
        return (probabilities * self.decision_weights.to(probabilities.device)).argmax(dim=-1)

    @torch.no_grad()
    def start_at(self, shares: Tensor) -> None:
        """Make the untrained network predict the classes' `shares`, so it need not learn them."""
        logits = (shares / shares[0]).log()
        self.head.bias.copy_(logits[1:] if self.classes == 2 else logits - logits.mean())

    def contributions(self, output: Classified, lengths: Tensor) -> Tensor:
        """Each token's share (batch, time, classes) of the logits, less the head's bias."""
        if not self.attends and isinstance(self.encoder, RecurrentEncoder):
            shares = self.encoder.increments(output.states, lengths)
        else:
            shares = output.weights[..., None] * output.states
        return self._per_class(F.linear(shares, self.head.weight))

    def _per_class(self, scores: Tensor) -> Tensor:
        return F.pad(scores, (1, 0)) if self.classes == 2 else scores
