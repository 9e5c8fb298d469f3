"""The files and the tokenizers of pretrained Hugging Face models."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors
import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import file_digest
from lightning_attnsent.text.chunks import valid
from lightning_attnsent.text.cleaning import cleaning_steps
from lightning_attnsent.text.tokens import cut_at_spaces, unknown_id
from lightning_attnsent.text.vocabulary import TokenizerRecipe

_ANSWER_SECONDS = 5  # the longest wait for the hub's first answer


def hub_file(name: str, revision: str | None, file: str) -> Path:
    """A file of a Hugging Face model, named as on the hub or by its local folder."""
    if (Path(name) / file).is_file():
        return Path(name) / file
    if Path(name).is_dir():
        raise UserError(f"The folder {name} has no {file}. Save the model with save_pretrained.")
    import huggingface_hub as hub

    try:  # a cached copy is used as it is, so a run needs no network and a sweep sees one revision
        if isinstance(known := hub.try_to_load_from_cache(name, file, revision=revision), str):
            return Path(known)
        # Without a network this fails at once, where the download would keep trying for minutes.
        address = hub.hf_hub_url(name, file, revision=revision)
        hub.get_hf_file_metadata(address, timeout=_ANSWER_SECONDS)
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise UserError(
            f"Could not get {file} of the model {name} ({type(error).__name__}). Check the name "
            "and the network, or set embedding.name to a folder with the model's files."
        ) from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the tokenizers library raises no narrower class
        raise UserError(
            f"{path} is damaged, or only a pointer of git-lfs. Download it again."
        ) from error


def resolve_revision(name: str, revision: str | None) -> str:
    """The hub's commit of a model, or the checksum of a local model's weights, which must open."""
    weights = hub_file(name, revision, "model.safetensors")
    with _reading(weights):
        safetensors.safe_open(weights, "np")
    return file_digest(weights) if Path(name).is_dir() else weights.parent.name


def require_unchanged(name: str, revision: str) -> None:
    """A model on the hub is pinned by its commit, but a local one must still have its checksum."""
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise UserError(f"This model needs the transformer in {name}. Put that folder back.")
    if Path(name).is_dir() and file_digest(hub_file(name, None, "model.safetensors")) != revision:
        raise UserError(
            f"The transformer in {name} has changed since this model was trained with it. "
            "Put the earlier files back, or train again."
        )


@dataclass(repr=False)
class HubTokenizer(TokenizerRecipe):
    """A model's own tokenizer, with a new token for each character that it would lose: every
    emoji that it lacks, and any other character of the training texts."""

    name: str
    revision: str | None = None
    lowercase: bool = False

    def __repr__(self) -> str:
        return file_digest(hub_file(self.name, self.revision, "tokenizer.json"))

    def original(self) -> tokenizers.Tokenizer:
        path = hub_file(self.name, self.revision, "tokenizer.json")
        with _reading(path):
            return tokenizers.Tokenizer.from_file(str(path))

    def fit(self, texts: Iterable[str]) -> tokenizers.Tokenizer:
        backend, words = self.original(), ["a", "good", "film"]
        steps = [*cleaning_steps(), self.lowercase and normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step])
        cut_at_spaces(backend)
        if backend.encode(" ".join(words)).ids != backend.encode(words, is_pretokenized=True).ids:
            raise UserError(
                f"The tokens of {self.name} depend on the spaces between words, which is not "
                "supported. Set embedding.name to a BERT, MPNet, RoBERTa or T5 model."
            )
        if isinstance(backend.model, tokenizers.models.WordPiece):
            # An unknown symbol would make the whole word that it touches unknown.
            symbols = pre_tokenizers.Split(Regex(r"[\p{So}\p{Cn}]"), "isolated")
            backend.pre_tokenizer = pre_tokenizers.Sequence([backend.pre_tokenizer, symbols])
        backend.add_tokens(_unknown_characters(backend, texts))
        return backend


def _unknown_characters(backend: tokenizers.Tokenizer, texts: Iterable[str]) -> list[str]:
    symbols = "".join(map(chr, [*range(0x2300, 0x2C00), *range(0x1F000, 0x1FB00)]))
    characters = set(normalizers.Replace(Regex(r"\P{Emoji}"), "").normalize_str(symbols))
    for text in texts:
        if not text.isascii():
            characters.update(text)
    normalised = backend.normalizer.normalize_str(valid(" ".join(characters)))
    unknown = unknown_id(backend)
    return [
        character
        for character in sorted(set(normalised))
        if unknown in backend.encode(character, add_special_tokens=False).ids
    ]
