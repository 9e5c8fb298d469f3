"""The choices of the `embedding` group: each says which layer to build and how it starts."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Gt

from lightning_attnsent.checkpoint import Spec
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.downloads import download
from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.nn import ContextualEmbedding, Embedding, contextual
from lightning_attnsent.nn.types import Size
from lightning_attnsent.storage import BytesByKey, cache_dir, key_of
from lightning_attnsent.text import pretrained, vectors
from lightning_attnsent.text.tokens import Tokenizer

_GOOD_COVERAGE = 0.8
_SETUP_FILES = ("config.json", "tokenizer.json")  # change a transformer's states, as its weights do


class EmbeddingRecipe:
    origin: Spec | None = None  # a pretrained model's name and revision

    def prepare(self, data: SentimentData) -> None:
        """Look at the data, before `spec` is called."""

    def spec(self, tokenizer: Tokenizer) -> Spec:
        """The layer's class and arguments."""
        raise NotImplementedError

    def start(self, layer: Any, data: SentimentData) -> list[str]:
        """Ready the new layer for training, and return what the user should know."""
        return []


@dataclass(kw_only=True)
class Learned(EmbeddingRecipe):
    """`scale` is the vectors' standard deviation at the start. Smaller ones change sooner."""

    size: Size | None
    scale: Annotated[float, Gt(0)]
    frozen: bool = False

    def spec(self, tokenizer: Tokenizer) -> Spec:
        if self.size is None:
            raise UserError("A learned embedding needs a width. Set embedding.size=64.")
        return {
            "_target_": "lightning_attnsent.nn.TableEmbedding",
            "size": self.size,
            "scale": self.scale,
            "frozen": self.frozen,
            "int8": True,
        }

    def start(self, layer: Any, data: SentimentData) -> list[str]:
        if self.frozen:
            layer.load(torch.arange(0), torch.empty(0, layer.output_size))
        return []


class Pretrained(Learned):
    """A table that starts from pretrained vectors. With no `size`, they keep their own."""

    def read(self) -> vectors.Vectors:
        raise NotImplementedError

    def prepare(self, data: SentimentData) -> None:
        self._counts = data.tokens[data.training_rows].frequencies(data.tokenizer.size)
        self._tokens, self._vectors = self.read().select(data.tokenizer, self.size, self._counts)
        self.size = self._vectors.shape[1]

    def start(self, layer: Any, data: SentimentData) -> list[str]:
        layer.load(torch.from_numpy(self._tokens), torch.from_numpy(self._vectors))
        known = np.setdiff1d(self._tokens, [data.tokenizer.unknown])
        share = self._counts[known].sum() / self._counts.sum()
        note = f"Pretrained vectors cover {share:.1%} of the training tokens."
        if share < _GOOD_COVERAGE:
            note += " embedding=auto picks a table that knows the texts' language and script."
        return [note]


@dataclass(kw_only=True)
class HubTable(Pretrained):
    """The token table of a Hugging Face model, by its name on the hub or its local folder."""

    name: str
    revision: str | None = None

    def read(self) -> vectors.Vectors:
        self.origin = {
            "name": self.name,
            "revision": pretrained.resolve_revision(self.name, self.revision),
        }
        return vectors.hub_vectors(self.name, self.revision)


@dataclass(kw_only=True)
class Auto(EmbeddingRecipe):
    """The table of the model whose tokenizer `AutoTokenizer` chose, or else a learned one."""

    name: str | None
    revision: str | None
    size: Size | None
    scale: Annotated[float, Gt(0)]
    frozen: bool
    scale_if_learned: Annotated[float, Gt(0)]

    def prepare(self, data: SentimentData) -> None:
        name = data.recipe.name if isinstance(data.recipe, pretrained.HubTokenizer) else self.name
        self._chosen = Learned(size=self.size, scale=self.scale_if_learned)
        if name:
            self._chosen = HubTable(
                name=name,
                revision=self.revision,
                size=self.size,
                scale=self.scale,
                frozen=self.frozen,
            )
        self._chosen.prepare(data)
        self.origin = self._chosen.origin

    def spec(self, tokenizer: Tokenizer) -> Spec:
        return self._chosen.spec(tokenizer)

    def start(self, layer: Any, data: SentimentData) -> list[str]:
        notes = self._chosen.start(layer, data)
        if not self.origin:
            return [f"The token vectors are learned from scratch, as {data.recipe.reason}."]
        if not self.name:
            choice = "The token vectors are those of {name} (revision {revision})"
            notes.insert(0, f"{choice.format(**self.origin)}, as {data.recipe.reason}.")
        return notes


@dataclass(kw_only=True)
class WordVectors(Pretrained):
    """Vectors as text: the file `path`, or the file `name` in the zip at `url`."""

    name: str
    url: str
    sha256: str
    path: Path | None = None

    def read(self) -> vectors.Vectors:
        path = self.path or download(self.url, self.sha256, "embedding.path")
        return vectors.text_vectors(path, self.name)


@dataclass(kw_only=True)
class Contextual(EmbeddingRecipe):
    """A frozen transformer's token states. Those of the data are computed once and cached."""

    name: str
    revision: str | None = None

    def spec(self, tokenizer: Tokenizer) -> Spec:
        import_extra("transformers", "contextual")  # before the weights are downloaded
        own = pretrained.HubTokenizer(self.name, self.revision).original().get_vocab()
        if not own.items() <= tokenizer.backend.get_vocab().items():
            raise UserError(
                "embedding=contextual needs the model's own tokenizer. Drop tokenizer=..."
            )
        config = json.loads(
            pretrained.hub_file(self.name, self.revision, "config.json").read_bytes()
        )
        revision, local = (
            pretrained.resolve_revision(self.name, self.revision),
            Path(self.name).is_dir(),
        )
        self.origin = {"name": self.name, "revision": revision}
        return {
            "_target_": "lightning_attnsent.nn.ContextualEmbedding",
            "name": str(Path(self.name).resolve()) if local else self.name,
            "revision": None if local else revision,
            "size": config.get("hidden_size") or config["dim"],
        }

    def start(self, layer: Any, data: SentimentData) -> list[str]:
        attach_cache(layer, self.origin)
        return []


def attach_cache(layer: Embedding, origin: Spec | None) -> None:
    """Let a contextual layer keep the states that it computes. Other layers need no cache."""
    if isinstance(layer, ContextualEmbedding) and origin:
        pretrained.require_unchanged(origin["name"], origin["revision"])
        files = [pretrained.hub_file(layer.name, layer.revision, name) for name in _SETUP_FILES]
        key = key_of([origin, files, layer.precision, contextual, version("transformers")])
        layer.store = BytesByKey(cache_dir() / "states" / key)


def detach_cache(layer: Embedding) -> None:
    """Stop keeping states, before the layer reads texts that will not come again."""
    if isinstance(layer, ContextualEmbedding):
        layer.store = None
