"""Texts as token ids. Every tokenizer is a Hugging Face one, so it is stored as one JSON string."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np
import tokenizers
from tokenizers import normalizers

from lightning_attnsent.text.chunks import Ints, encode_chunks, valid

_SPACES = "(?:<br />|[\\s\x1c-\x1f\x85])+"
_FEW_CHARACTERS = 20_000  # are tokenized directly
_LONG_TEXT = 30_000  # characters, of which only as many as needed are tokenized
_SPARE_TOKENS = 200  # between the last token that is kept and a cut, which can change its word
_ENTITY = re.compile(r"&(?:amp;)*#?\w{2,7};")


def cut_at_spaces(backend: tokenizers.Tokenizer) -> tokenizers.Tokenizer:
    """Make `backend` treat a whole text as it treats the chunks between its spaces."""
    steps = [normalizers.Replace(tokenizers.Regex(_SPACES), " "), normalizers.Strip()]
    backend.normalizer = normalizers.Sequence([*steps, *filter(None, [backend.normalizer])])
    if isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel):
        backend.pre_tokenizer.add_prefix_space = True
    backend.no_padding()
    backend.no_truncation()
    return backend


def unknown_id(backend: tokenizers.Tokenizer) -> int:
    return backend.token_to_id(getattr(backend.model, "unk_token", None) or "<unk>") or 0


@dataclass(frozen=True)
class Tokens:
    """Many texts' ids, end to end. `counts` is each text's number of tokens as it was written.

    A stored text differs in length if it was truncated, or empty: it is then one unknown token.
    The count of a very long text that was truncated is an estimate from its beginning.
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

    def frequencies(self, vocab_size: int) -> Ints:
        """How often each id stands in these texts."""
        counts = np.zeros(vocab_size, np.int64)
        for start, end in zip(
            self.starts.tolist(), (self.starts + self.lengths).tolist(), strict=True
        ):
            np.add.at(counts, self.ids[start:end], 1)
        return counts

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
        self.unknown = unknown_id(self.backend)
        self._dtype = np.dtype(np.uint16 if self.size <= 2**16 else np.int32)

    @property
    def words(self) -> list[str]:
        """The text of each token, by its id."""
        return [self.backend.id_to_token(i) or "" for i in range(self.size)]

    def encode(self, texts: Sequence[str]) -> Tokens:
        starts = {i: self._start_of(text) for i, text in enumerate(texts) if len(text) > _LONG_TEXT}
        tokens = self._encode([starts.get(i, t) for i, t in enumerate(texts)] if starts else texts)
        for i, start in starts.items():
            tokens.counts[i] = tokens.counts[i] * len(texts[i]) // len(start)
        return tokens

    def _start_of(self, text: str) -> str:
        """Enough of a text for `max_tokens` tokens. Tokenizing takes 600 bytes a character."""
        size = _LONG_TEXT
        while size < len(text):
            if len(self.backend.encode(valid(text[:size]))) > self.max_tokens + _SPARE_TOKENS:
                break
            size *= 2
        return text[:size]

    def _encode(self, texts: Sequence[str]) -> Tokens:
        if sum(map(len, texts)) < _FEW_CHARACTERS:
            each = [
                self.backend.encode(valid(text), add_special_tokens=False).ids for text in texts
            ]
            parts: Iterable[tuple[Ints, Ints]] = [
                (np.fromiter(chain.from_iterable(each), int), np.fromiter(map(len, each), int))
            ]
        else:
            parts = encode_chunks(self.backend, texts)
        kept, sizes = zip(
            *((self._bounded(ids, counts), counts) for ids, counts in parts), strict=True
        )
        counts = np.concatenate(sizes)
        return Tokens.of(np.concatenate(kept), counts.clip(1, self.max_tokens), counts)

    def _bounded(self, ids: Ints, counts: Ints) -> Ints:
        """Cut the long texts, and give the empty ones an unknown token."""
        ids, lengths = ids.astype(self._dtype), counts.clip(max=self.max_tokens)
        if (lengths < counts).any():
            runs = np.column_stack([lengths, counts - lengths]).ravel()
            ids = ids[np.tile([True, False], len(counts)).repeat(runs)]
        return ids if counts.all() else np.insert(ids, lengths.cumsum()[counts == 0], self.unknown)

    def segment(self, text: str) -> Segmented:
        """The ids that `encode` gives, with the pieces of each word merged into one span."""
        text = valid(self._start_of(text))
        encoding = self.backend.encode(text, add_special_tokens=False)
        # A token that stands for an entity such as &amp; points at only a part of it.
        entities = {i: found for found in _ENTITY.finditer(text) for i in range(*found.span())}
        spans: list[tuple[int, int]] = []
        words, previous = [], None
        for word, (start, end) in islice(
            zip(encoding.word_ids, encoding.offsets, strict=True), self.max_tokens
        ):
            start = entities[start].start() if start in entities else start
            end = entities[end - 1].end() if end - 1 in entities else end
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
