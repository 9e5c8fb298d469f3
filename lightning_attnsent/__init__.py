"""Sentiment classifiers from a recurrent encoder and attention."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_attnsent.errors import UserError

if TYPE_CHECKING:
    from lightning_attnsent.estimator import SentimentClassifier
    from lightning_attnsent.inference.predictor import Predictor

__all__ = ["Predictor", "SentimentClassifier", "UserError"]

# Imported on first use: torch takes over a second, which `attnsent --help` should not pay.
_MODULES = {"Predictor": "inference.predictor", "SentimentClassifier": "estimator"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
