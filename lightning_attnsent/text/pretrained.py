"""Pretrained tokenizers and vectors."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import tokenizers
import torch
from safetensors import safe_open
from torch import Tensor

from lightning_attnsent.data.downloads import members
from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import cached, file_digest
from lightning_attnsent.text.tokens import Tokenizer, cut_at_spaces
from lightning_attnsent.text.vocabulary import TokenizerRecipe

_TABLE_NAMES = ("word_embeddings.weight", "embed_tokens.weight", "wte.weight", "shared.weight")


def hub_file(name: str, revision: str | None, file: str) -> Path:
    """A file of a Hugging Face model, named as on the hub or by its local folder."""
    if (Path(name) / file).is_file():
        return Path(name) / file
    if Path(name).is_dir():
        raise UserError(f"The folder {name} has no {file}. Save the model with save_pretrained.")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:  # a cached copy is used as it is, so a run needs no network and a sweep sees one revision
        known = try_to_load_from_cache(name, file, revision=revision)
        return Path(
            known if isinstance(known, str) else hf_hub_download(name, file, revision=revision)
        )
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise UserError(
            f"Could not get {file} of the model {name} ({type(error).__name__}). Check the name "
            "and the network, or set embedding.name to a folder with the model's files."
        ) from error


def resolve_revision(name: str, revision: str | None) -> str:
    """The hub's commit of a model, or the checksum of a local model's weights."""
    weights = hub_file(name, revision, "model.safetensors")
    return file_digest(weights) if Path(name).is_dir() else weights.parent.name


def require_unchanged(name: str, revision: str) -> None:
    """A model on the hub is pinned by its commit, but a local one must still have its checksum."""
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise UserError(f"This model needs the transformer in {name}. Put that folder back.")
    if Path(name).is_dir() and resolve_revision(name, None) != revision:
        raise UserError(
            f"The transformer in {name} has changed since this model was trained with it. "
            "Put the earlier files back, or train again."
        )


@dataclass(repr=False)
class HubTokenizer(TokenizerRecipe):
    name: str
    revision: str | None = None

    def __repr__(self) -> str:
        return file_digest(hub_file(self.name, self.revision, "tokenizer.json"))

    def fit(self, texts: Iterable[str]) -> tokenizers.Tokenizer:
        path = hub_file(self.name, self.revision, "tokenizer.json")
        backend, words = (
            cut_at_spaces(tokenizers.Tokenizer.from_file(str(path))),
            ["a", "good", "film"],
        )
        if backend.encode(" ".join(words)).ids != backend.encode(words, is_pretokenized=True).ids:
            raise UserError(
                f"The tokens of {self.name} depend on the spaces between words, which is not "
                "supported. Set embedding.name to a BERT, MPNet, RoBERTa or T5 model."
            )
        return backend


class Vectors(NamedTuple):
    rows: dict[str, int]  # of each word
    table: Tensor  # (words, size)

    def select(self, tokenizer: Tokenizer, size: int | None) -> tuple[Tensor, Tensor]:
        """The tokens that have a vector, and their vectors, cut by PCA and standardised."""
        vocabulary = tokenizer.backend.get_vocab()
        shared = sorted((i, self.rows[word]) for word, i in vocabulary.items() if word in self.rows)
        if len(shared) < 2:
            raise UserError(
                "The pretrained vectors have none of the data's words. Check their language."
            )
        if size and size > self.table.shape[1]:
            raise UserError(
                f"The vectors have {self.table.shape[1]} dimensions. Lower embedding.size."
            )
        tokens, rows = torch.tensor(shared).T
        vectors = self.table[rows].float()
        vectors -= vectors.mean(dim=0)
        if size and size < vectors.shape[1]:
            vectors = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -size:]
        return tokens, vectors / vectors.std()


def hub_vectors(name: str, revision: str | None) -> Vectors:
    """A Hugging Face model's token table. The transformer itself is never built."""
    vocabulary = HubTokenizer(name, revision).fit([]).get_vocab()
    with safe_open(hub_file(name, revision, "model.safetensors"), "pt") as weights:
        for key in weights.keys():  # noqa: SIM118 (not a dict)
            if key.endswith(_TABLE_NAMES):
                return Vectors(vocabulary, weights.get_tensor(key))
    raise UserError(f"The model {name} has no token table. Set embedding.name to a text model.")


def text_vectors(path: Path, name: str) -> Vectors:
    """GloVe, fastText or word2vec vectors from a text file, or from the file `name` in a zip."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Correct embedding.path.")
    words, table = cached(
        "vectors", [path, name], lambda to: torch.save(_parse(path, name), to), torch.load
    )
    # A cased file lists its commonest spelling first, and that one serves the lower-cased word.
    return Vectors({word.lower(): row for row, word in reversed(list(enumerate(words)))}, table)


def _parse(source: Path, name: str) -> tuple[list[str], Tensor]:
    from lightning_attnsent.integrations.torchtext import read_vectors

    with tempfile.TemporaryDirectory() as scratch:
        path = source
        if source.suffix == ".zip":
            path = Path(scratch) / "vectors.txt"
            for _, content in members(source, lambda member: Path(member).stem == name):
                path.write_bytes(content)
            if not path.exists():
                raise UserError(
                    f"{source} holds no file {name}. Set embedding.name to one of its files."
                )
        try:
            return read_vectors(path)
        except (RuntimeError, ValueError, TypeError) as error:
            raise UserError(
                f"{source} is not a text file with a word and its numbers on each line. "
                "Convert binary vectors to text first."
            ) from error
