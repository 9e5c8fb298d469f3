"""Texts as token ids. Every tokenizer is a Hugging Face one, so it is stored as one JSON string."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple, Self, TypeVar

import numpy as np
import numpy.typing as npt
import tokenizers
from tokenizers import normalizers

Ints = npt.NDArray[np.integer]
T = TypeVar("T")

_LINE_BREAK = "<br />"
_SPACES = "(?:<br />|[\\s\x1c-\x1f\x85])+"  # what `chunks` splits at
_SURROGATE = re.compile("[\ud800-\udfff]")
_REMEMBERED_CHUNKS = 1_000_000


def chunks(text: str) -> list[str]:
    """The text cut at white space. No token crosses a cut, so each distinct chunk is split once."""
    return text.replace(_LINE_BREAK, " ").split()


def blocks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def cut_at_spaces(backend: tokenizers.Tokenizer) -> tokenizers.Tokenizer:
    """Make `backend` treat a whole text as it treats the text's `chunks`."""
    steps = [normalizers.Replace(tokenizers.Regex(_SPACES), " "), normalizers.Strip()]
    backend.normalizer = normalizers.Sequence([*steps, *filter(None, [backend.normalizer])])
    if isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel):
        backend.pre_tokenizer.add_prefix_space = True
    backend.no_padding()
    backend.no_truncation()
    return backend


@dataclass(frozen=True)
class Tokens:
    """Many texts' ids, end to end. `counts` is each text's number of tokens as it was written.

    A stored text differs in length if it was truncated, or empty: it is then one unknown token.
    """

    ids: Ints
    starts: Ints
    lengths: Ints
    counts: Ints

    @classmethod
    def of(cls, ids: Ints, lengths: Ints, counts: Ints) -> Self:
        return cls(ids, lengths.cumsum() - lengths, lengths, counts)

    @classmethod
    def join(cls, texts: Sequence[Ints], unknown: int) -> Self:
        counts = np.array([len(ids) for ids in texts], dtype=np.int64)
        ids = np.concatenate([np.empty(0, int), *(ids if len(ids) else [unknown] for ids in texts)])
        return cls.of(ids, counts.clip(1), counts)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.ids, self.starts[rows], self.lengths[rows], self.counts[rows])

    def padded(self, rows: Ints) -> Ints:
        """(rows, longest), with zeros after each text's end."""
        lengths = self.lengths[rows]
        steps = np.arange(lengths.max())
        ids = self.ids.take(self.starts[rows, None] + steps, mode="clip")
        return np.where(steps < lengths[:, None], ids, 0).astype(np.int64)


class Segmented(NamedTuple):
    """One text's ids, the word of each, and where each word stands in the text."""

    ids: Ints
    words: Ints
    spans: list[tuple[int, int]]


class Tokenizer:
    """Keeps the first `max_tokens` tokens of a text, in training and prediction alike."""

    def __init__(self, definition: str, max_tokens: int) -> None:
        self.definition, self.max_tokens = definition, max_tokens
        self.backend = tokenizers.Tokenizer.from_str(definition)
        self.size = self.backend.get_vocab_size()
        name = getattr(self.backend.model, "unk_token", None) or "<unk>"
        self.unknown = self.backend.token_to_id(name) or 0
        self._dtype = np.dtype(np.uint16 if self.size <= 2**16 else np.int32)
        self._known: dict[str, bytes] = {}

    def encode(self, texts: Sequence[str]) -> Tokens:
        width = self._dtype.itemsize
        empty = np.array(self.unknown, self._dtype).tobytes()
        ids, sizes = bytearray(), []
        for block in blocks(map(chunks, texts), 1024):
            if len(self._known) > _REMEMBERED_CHUNKS:
                self._known = {}
            known = self._known
            known |= self._split(list(set(chain.from_iterable(block)).difference(known)))
            for text in block:
                encoded = b"".join(map(known.__getitem__, text))
                ids += encoded[: self.max_tokens * width] or empty
                sizes.append(len(encoded))
        counts = np.array(sizes, dtype=np.int64) // width
        return Tokens.of(np.frombuffer(ids, self._dtype), counts.clip(1, self.max_tokens), counts)

    def _split(self, new: list[str]) -> dict[str, bytes]:
        if not new:
            return {}
        groups = list(blocks(map(_valid, new), 256))
        pieces: list[bytes] = []
        encodings = self.backend.encode_batch(
            groups, is_pretokenized=True, add_special_tokens=False
        )
        for group, encoding in zip(groups, encodings, strict=True):
            ids = np.array(encoding.ids, self._dtype).tobytes()
            cuts = (
                np.searchsorted(encoding.word_ids, np.arange(len(group) + 1)) * self._dtype.itemsize
            )
            pieces += [ids[start:end] for start, end in pairwise(cuts.tolist())]
        return dict(zip(new, pieces, strict=True))

    def segment(self, text: str) -> Segmented:
        """The ids that `encode` gives, with the pieces of each word merged into one span."""
        encoding = self.backend.encode(_valid(text), add_special_tokens=False)
        spans: list[tuple[int, int]] = []
        words, previous = [], None
        for word, (start, end) in islice(
            zip(encoding.word_ids, encoding.offsets, strict=True), self.max_tokens
        ):
            if spans and (word == previous or start < spans[-1][1]):
                start = spans.pop()[0]
            spans.append((start, end))
            words.append(len(spans) - 1)
            previous = word
        ids = encoding.ids[: self.max_tokens] or [self.unknown]
        return Segmented(np.array(ids), np.array(words or [0]), spans)

    def standalone(self) -> str:
        """A `tokenizer.json` whose `encode(text)` gives this tokenizer's ids."""
        backend = tokenizers.Tokenizer.from_str(
            json.dumps(json.loads(self.definition) | {"post_processor": None})
        )
        backend.enable_truncation(self.max_tokens)
        return backend.to_str()


def _valid(text: str) -> str:
    """Half an emoji, as in a cut-off JSON string, is not text to the Rust side."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
