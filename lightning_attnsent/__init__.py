"""Sentiment classifiers from a recurrent encoder and attention."""

from typing import TYPE_CHECKING, Any

from lightning_attnsent.errors import UserError

if TYPE_CHECKING:
    from lightning_attnsent.inference.predictor import Predictor

__all__ = ["Predictor", "UserError"]


def __getattr__(name: str) -> Any:
    # Importing torch takes over a second, which `attnsent --help` should not pay.
    if name == "Predictor":
        from lightning_attnsent.inference.predictor import Predictor

        return Predictor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
