"""A model as a file: the card that describes it, its weights, and earlier formats."""

import pkgutil
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lightning_attnsent import nn
from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.nn.embeddings import store_in_int8
from lightning_attnsent.nn.evidence import log_ratios
from lightning_attnsent.storage import atomic, checkpoint_of
from lightning_attnsent.text.pretrained import require_unchanged

FORMAT = 2
KEY = "attnsent"  # of the card, in a checkpoint

Spec = dict[str, Any]  # a class's `_target_` and its arguments


@dataclass(frozen=True)
class Facts:
    """Where a model comes from. A checkpoint of format 1 has none of this."""

    data_name: str = ""
    class_rows: list[int] = field(default_factory=list)  # training rows of each class
    scores: dict[str, float] = field(default_factory=dict)  # under the keys of metrics.json
    caveats: list[str] = field(default_factory=list)  # sentences that belong beside the scores
    # What the model said about a sample of the validation rows.
    val_probabilities: list[list[float]] = field(default_factory=list)
    seen: dict[str, str] = field(default_factory=dict)  # checksums of the labelled texts
    evidence_rows: int = 0  # that its n-gram evidence counts, if it kept an earlier model's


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
    facts: Facts = field(default_factory=Facts)

    def to_checkpoint(self) -> dict[str, Any]:
        return {KEY: {"format": FORMAT, **asdict(self)}}

    @staticmethod
    def of(checkpoint: Mapping[str, Any]) -> "ModelCard":
        fields = {name: value for name, value in checkpoint[KEY].items() if name != "format"}
        fields["facts"] = Facts(**fields["facts"])
        return ModelCard(**fields)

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


class Model(NamedTuple):
    """A network with its card."""

    card: ModelCard
    network: nn.Classifier

    def save(self, path: Path) -> None:
        save_model(path, self.card, self.network.state_dict())


def save_model(path: Path, card: ModelCard, weights: Mapping[str, torch.Tensor]) -> None:
    """Write a checkpoint to predict with. A trained table is frozen, and so stored in 8 bits."""
    state = {f"network.{name}": value for name, value in weights.items()}
    if card.embedding.get("int8"):
        card = replace(card, embedding=card.embedding | {"frozen": True})
        store_in_int8(state, "network.embedding.table.")
    write_checkpoint(path, card.to_checkpoint() | {"state_dict": state})


def load_model(run: str | Path, allow: Collection[str] = ()) -> Model:
    """Read a checkpoint, or a run folder's best one. Of foreign classes, only `allow` are built."""
    path = checkpoint_of(Path(run).expanduser())
    checkpoint = read_checkpoint(path)
    with _reading(path):
        card = ModelCard.of(checkpoint)
        if refused := sorted(card.foreign_targets() - set(allow)):
            raise UserError(
                f"{path} needs code from outside this package: {', '.join(refused)}. If you trust "
                f"it, add {' '.join(f'--allow {t}' for t in refused)} (in Python, allow={refused})."
            )
        with torch.random.fork_rng(devices=[]):  # leaves the caller's random numbers as they were
            network = card.build()
        if isinstance(network.embedding, nn.ContextualEmbedding) and card.pretrained:
            require_unchanged(card.pretrained["name"], card.pretrained["revision"])
        network.load_state_dict(network_weights(checkpoint))
    return Model(card, network)


def network_weights(checkpoint: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """The network's state, under the names that it has without its LightningModule."""
    weights = checkpoint["state_dict"].items()
    return {k.removeprefix("network."): v for k, v in weights if k.startswith("network.")}


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(checkpoint, file)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint's content, in the current format."""
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. Name a run's folder or a .ckpt file.")
    with _reading(path):
        with zipfile.ZipFile(path) as archive:  # torch.load does not look at the checksums
            if member := archive.testzip():
                raise ValueError(f"the checksum of {member} is wrong")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        if (found := checkpoint[KEY]["format"]) > FORMAT:
            raise UserError(
                f"{path} has format {found}, but this release reads up to {FORMAT}. "
                "Upgrade lightning-attnsent."
            )
        if found == 1:
            _migrate_from_format_1(checkpoint)
    return checkpoint


def _migrate_from_format_1(checkpoint: dict[str, Any]) -> None:
    """Format 1 has no facts, calibrates by a temperature alone, favours no class, and holds the
    counts of its n-gram evidence."""
    classes, state = len(checkpoint[KEY]["labels"]), checkpoint["state_dict"]
    checkpoint[KEY] |= {"format": 2, "facts": {}}
    state["network.calibration_bias"] = torch.zeros(classes)
    state["network.decision_weights"] = torch.ones(classes)
    if arguments := checkpoint[KEY]["evidence"]:
        evidence = nn.NgramEvidence(classes, **arguments)
        counts, totals = (state.pop(f"network.evidence.{name}") for name in ("counts", "totals"))
        evidence.fill(log_ratios(counts, totals))
        state |= evidence.state_dict(prefix="network.evidence.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except ImportError as error:
        raise UserError(f"{path} needs the module {error.name}. Put it on PYTHONPATH.") from error
    except Exception as error:  # broken bytes can raise nearly anything in the unpickler
        raise UserError(
            f"{path} is damaged or is not a lightning-attnsent checkpoint. Copy it again."
        ) from error
