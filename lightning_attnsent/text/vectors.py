"""Pretrained token vectors: reading them, and fitting them to a tokenizer."""

import unicodedata
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import safetensors
from safetensors.numpy import save_file

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import cached
from lightning_attnsent.text.chunks import Ints
from lightning_attnsent.text.pretrained import HubTokenizer, hub_file
from lightning_attnsent.text.tokens import Tokenizer

Floats = npt.NDArray[np.float32]

_TABLE_NAMES = ("word_embeddings.weight", "embed_tokens.weight", "wte.weight", "shared.weight")


class Vectors(NamedTuple):
    rows: dict[str, int]  # of each word
    table: Floats  # (words, size)

    def select(self, tokenizer: Tokenizer, size: int | None, counts: Ints) -> tuple[Ints, Floats]:
        """The tokens that have a vector, and their vectors, cut to `size` and standardised.

        `counts` says how often each token stands in the training texts.
        """
        rows = np.array([self.rows.get(word, -1) for word in tokenizer.words])
        tokens = np.flatnonzero(rows >= 0)
        if len(tokens) < 2:
            raise UserError(
                "The pretrained vectors have none of the data's words. Check their language."
            )
        if size and size > self.table.shape[1]:
            raise UserError(
                f"The vectors have {self.table.shape[1]} dimensions. Lower embedding.size."
            )
        vectors = _standardised(self.table, rows[tokens], size, counts[tokens])
        return _with_symbols(tokenizer, tokens, vectors)


def _standardised(table: Floats, rows: Ints, size: int | None, counts: Ints) -> Floats:
    """The `rows`, reduced to `size` by PCA, centred, and scaled to a mean variance of 1. A token
    counts by √count, so the result keeps what tells apart the tokens of the training texts."""
    if 2 * len(rows) < len(table):  # otherwise the copy costs more than the spare rows do
        table, rows = table[rows], np.arange(len(rows))
    weights = np.sqrt(counts, dtype=np.float32)
    # Up to 1,000 evenly spaced tokens count too: a few texts would not span `size` dimensions.
    weights[:: 1 + len(weights) // 1000] += 1
    used, weights = rows[weights > 0], weights[weights > 0]
    if size and size < table.shape[1]:
        covariance = np.cov(table[used].T, aweights=weights)
        table = table @ np.linalg.eigh(covariance).eigenvectors[:, -size:].astype(np.float32)
    mean = np.average(table[used], axis=0, weights=weights)
    variance = np.average((table[used] - mean) ** 2, axis=0, weights=weights).mean()
    return (table[rows] - mean) / variance**0.5


def _with_symbols(tokenizer: Tokenizer, tokens: Ints, vectors: Floats) -> tuple[Ints, Floats]:
    """An emoji that was added to the tokenizer gets the mean vector of its name: "pouting face"."""
    found, rows = {}, {token: row for row, token in enumerate(tokens.tolist())}
    for token, added in tokenizer.backend.get_added_tokens_decoder().items():
        if token not in rows and unicodedata.category(added.content[0]) == "So":
            name = unicodedata.name(added.content[0], "symbol").lower()
            mean = vectors[[rows.get(i, 0) for i in tokenizer.segment(name).ids]].mean(axis=0)
            found[token] = mean / np.sqrt(np.mean(mean**2))
    return np.array([*rows, *found]), np.vstack([vectors, *found.values()])


def hub_vectors(name: str, revision: str | None) -> Vectors:
    """A Hugging Face model's token table. The transformer itself is never built."""
    path = hub_file(name, revision, "model.safetensors")
    with safetensors.safe_open(path, "np") as weights:
        key = next((key for key in weights.keys() if key.endswith(_TABLE_NAMES)), None)  # noqa: SIM118
        if key is None:
            raise UserError(f"{name} has no token table. Set embedding.name to a text model.")
        if weights.get_slice(key).get_dtype() == "BF16":  # NumPy lacks it: a float32's upper half
            stored = dict(safetensors.deserialize(path.read_bytes()))[key]
            bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16
            table = bits.view(np.float32).reshape(stored["shape"])
        else:
            table = weights.get_tensor(key).astype(np.float32, copy=False)
    return Vectors(HubTokenizer(name, revision).original().get_vocab(), table)


def text_vectors(path: Path, name: str) -> Vectors:
    """GloVe, fastText or word2vec vectors from a text file, or from the file `name` in a zip."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Correct embedding.path.")

    def write(entry: Path) -> None:
        try:
            with _member(path, name).open("rb") as lines:
                words, table = _parse(lines)
        except (ValueError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is not a text file with a word and its numbers on each line. "
                "Unpack a .gz file, or convert binary vectors to text."
            ) from error
        save_file({"table": table}, entry, {"words": "\n".join(words)})

    def read(entry: Path) -> Vectors:
        with safetensors.safe_open(entry, "np") as file:
            words, table = file.metadata()["words"].lower().split("\n"), file.get_tensor("table")
        # A cased file lists its commonest spelling first, and that one serves the lower-cased word.
        return Vectors({word: row for row, word in reversed(list(enumerate(words)))}, table)

    return cached("vectors", [path, name, Path(__file__)], write, read)


def _member(path: Path, name: str) -> Path | zipfile.Path:
    if path.suffix != ".zip":
        return path
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if Path(member).stem == name:
                return zipfile.Path(path, member)
    raise UserError(f"{path} holds no file {name}. Set embedding.name to one of its files.")


def _parse(lines: Iterable[bytes]) -> tuple[list[str], Floats]:
    words: list[str] = []
    vectors: list[Floats] = []
    for line in lines:
        word, *numbers = line.rstrip().rsplit(b" ", len(vectors[0]) if vectors else -1)
        if len(numbers) > 1:  # not the header of fastText and word2vec: rows and width
            words.append(word.decode(errors="replace"))
            vectors.append(np.array(numbers, np.float32))
    return words, np.stack(vectors)
