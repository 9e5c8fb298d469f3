"""Large amounts of text, cut at white space.

No token crosses such a cut, and a corpus holds each chunk about twenty times. Tokenizing only the
distinct chunks is therefore several times faster than tokenizing the texts. Arrow is slow to
import, so a few short texts do without it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

Ints = npt.NDArray[np.integer]

_SURROGATE = re.compile("[\ud800-\udfff]")
_BLOCK = 48_000_000  # characters cut at once


class Chunked(NamedTuple):
    distinct: list[str]
    codes: Ints  # into `distinct`, for every chunk of every text
    bounds: Ints  # into `codes`, where each text starts and the last one ends


def by_size(texts: Iterable[str], characters: int = 2000) -> Iterator[list[str]]:
    """Consecutive groups of texts, each ending with the text that takes it over `characters`."""
    group, size = [], 0
    for text in texts:
        group.append(text)
        if (size := size + len(text) + 1) > characters:
            yield group
            group, size = [], 0
    if group:
        yield group


def valid(text: str) -> str:
    """Half an emoji, as in a cut-off JSON string, is not text to the Rust side."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def chunked(texts: Iterable[str]) -> Iterator[Chunked]:
    return map(_cut, by_size((valid(text).replace("<br />", " ") for text in texts), _BLOCK))


def _cut(texts: list[str]) -> Chunked:
    import pyarrow as pa
    import pyarrow.compute as pc

    chunks = pc.ascii_split_whitespace(pa.array(texts, pa.string()))
    coded = chunks.values.dictionary_encode()
    return Chunked(
        coded.dictionary.to_pylist(), coded.indices.to_numpy(), chunks.offsets.to_numpy()
    )


def encode_chunks(backend: Tokenizer, texts: Iterable[str]) -> Iterator[tuple[Ints, Ints]]:
    """For each block of texts, their ids end to end, and how many each text has."""
    import pyarrow as pa

    for distinct, codes, bounds in chunked(texts):
        ids: list[int] = []
        sizes = []
        for part in batched(by_size(distinct), 64):
            for group, (found_ids, owners) in zip(part, _encode_groups(backend, part), strict=True):
                ids += found_ids
                sizes.append(np.bincount(owners, minlength=len(group)))
        starts = np.concatenate([[0], *sizes]).cumsum()
        found = pa.ListArray.from_arrays(starts, pa.array(ids, pa.int32())).take(codes)
        yield found.values.to_numpy(), np.diff(found.offsets.to_numpy()[bounds]).astype(np.int64)


def _encode_groups(
    backend: Tokenizer, groups: Sequence[list[str]]
) -> Iterator[tuple[list[int], Ints]]:
    """For each group of chunks, its ids and the chunk that each of them comes from."""
    splitter = backend.pre_tokenizer
    if splitter and splitter.pre_tokenize_str("a b") == [("a", (0, 1)), ("b", (2, 3))]:
        # Spaces leave no trace in the tokens, so a group can be one string, which is twice as fast.
        encodings = backend.encode_batch(list(map("\n".join, groups)), add_special_tokens=False)
        for group, encoding in zip(groups, encodings, strict=True):
            ends = (np.fromiter(map(len, group), int) + 1).cumsum()
            middles = [(start + end) // 2 for start, end in encoding.offsets]
            yield encoding.ids, ends.searchsorted(middles, side="right")
    else:
        for encoding in backend.encode_batch(
            groups, is_pretokenized=True, add_special_tokens=False
        ):
            yield encoding.ids, np.array(encoding.word_ids, int)
