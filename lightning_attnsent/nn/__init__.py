"""The network, in plain PyTorch. Nothing here imports from the rest of the package."""

from lightning_attnsent.nn.attention import (
    Attention,
    Bahdanau,
    LuongConcat,
    LuongDot,
    LuongGeneral,
    Mean,
    NoAttention,
    ScaledDot,
)
from lightning_attnsent.nn.classifier import Classifier
from lightning_attnsent.nn.contextual import ContextualEmbedding
from lightning_attnsent.nn.embeddings import Embedding, TableEmbedding
from lightning_attnsent.nn.encoders import Encoder, GRUEncoder, LSTMEncoder, RNNEncoder
from lightning_attnsent.nn.evidence import NgramEvidence
from lightning_attnsent.nn.types import Embedded, Encoded, real_tokens

__all__ = [
    "Attention",
    "Bahdanau",
    "Classifier",
    "ContextualEmbedding",
    "Embedded",
    "Embedding",
    "Encoded",
    "Encoder",
    "GRUEncoder",
    "LSTMEncoder",
    "LuongConcat",
    "LuongDot",
    "LuongGeneral",
    "Mean",
    "NgramEvidence",
    "NoAttention",
    "RNNEncoder",
    "ScaledDot",
    "TableEmbedding",
    "real_tokens",
]
