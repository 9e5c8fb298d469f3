"""What a checkpoint says about its model, and building a network from that."""

import pkgutil
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from lightning_attnsent import nn
from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.storage import BEST_CHECKPOINT

FORMAT = 1
KEY = "attnsent"

Spec = dict[str, Any]  # a class's `_target_` and its arguments


@dataclass(frozen=True)
class ModelCard:
    """All that prediction needs beside the weights, in plain values for `weights_only=True`."""

    embedding: Spec
    encoder: Spec
    attention: Spec
    evidence: Spec | None
    vocab_size: int
    labels: list[str]
    tokenizer: str
    max_tokens: int
    pretrained: Spec | None = None  # the name and revision of a Hugging Face model

    def to_checkpoint(self) -> dict[str, Any]:
        return {KEY: {"format": FORMAT, **asdict(self)}}

    def foreign_targets(self) -> set[str]:
        """The classes named here that are not this package's layers."""
        own = {f"{nn.__name__}.{name}" for name in nn.__all__}
        own |= {f"{getattr(nn, name).__module__}.{name}" for name in nn.__all__}
        return {spec["_target_"] for spec in (self.embedding, self.encoder, self.attention)} - own

    def build(self) -> nn.Classifier:
        """An untrained network. Each layer gets its input size from the one before."""
        classes = len(self.labels)
        embedding = _create(self.embedding, vocab_size=self.vocab_size)
        if isinstance(embedding, nn.ContextualEmbedding):
            import_extra("transformers", "contextual")
        evidence = nn.NgramEvidence(classes, **self.evidence) if self.evidence else None
        size = embedding.output_size + (evidence.output_size if evidence else 0)
        encoder = _create(self.encoder, input_size=size)
        attention = _create(self.attention, size=encoder.output_size)
        return nn.Classifier(embedding, encoder, attention, classes, evidence)


def _create(spec: Spec, **sizes: int) -> Any:
    # Not Hydra's instantiate, which would also run targets and interpolations among the arguments.
    arguments = dict(spec)
    return pkgutil.resolve_name(arguments.pop("_target_"))(**sizes, **arguments)


def load_model(run: str | Path, allow: Collection[str] = ()) -> tuple[ModelCard, nn.Classifier]:
    """Read a checkpoint, or a run folder's best one. Of foreign classes, only `allow` are built."""
    path = Path(run).expanduser()
    if path.is_dir():
        path /= BEST_CHECKPOINT
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. Name a run's folder or a .ckpt file.")
    damaged = f"{path} is damaged or is not a lightning-attnsent checkpoint. Copy it again."
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        fields = dict(checkpoint[KEY])
        if (found := fields.pop("format")) > FORMAT:
            raise UserError(
                f"{path} has format {found}, but this release reads up to {FORMAT}. "
                "Upgrade lightning-attnsent."
            )
        card = ModelCard(**fields)
        if refused := sorted(card.foreign_targets() - set(allow)):
            raise UserError(
                f"{path} needs code from outside this package: {', '.join(refused)}. If you trust "
                f"it, add {' '.join(f'--allow {t}' for t in refused)} (in Python, allow={refused})."
            )
        network = card.build()
        weights = checkpoint["state_dict"].items()
        network.load_state_dict(
            {k.removeprefix("network."): v for k, v in weights if k.startswith("network.")}
        )
    except UserError:
        raise
    except ImportError as error:
        raise UserError(f"{path} needs the module {error.name}. Put it on PYTHONPATH.") from error
    except Exception as error:  # broken bytes can raise nearly anything in the unpickler
        raise UserError(damaged) from error
    return card, network
