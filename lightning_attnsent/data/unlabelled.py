"""Choosing the unlabelled texts that a student learns from."""

import json
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import IO, Annotated

import numpy as np
from annotated_types import Gt

from lightning_attnsent.data.splits import Hashes, Rows, copy_keys
from lightning_attnsent.text.chunks import valid

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_NOT_LETTERS = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Selection:
    """With `sentences`, each sentence is a text of its own. `max_texts` takes a random subset,
    which depends only on the texts, so a smaller subset is part of a larger one."""

    sentences: bool
    max_characters: Annotated[int, Gt(0)] | None
    max_texts: Annotated[int, Gt(0)] | None

    def cut(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            parts = _SENTENCE_END.split(valid(text)) if self.sentences else [valid(text)]
            yield from filter(None, map(str.strip, parts))


class Unlabelled:
    """Texts that wait in `file`, so that memory holds only a few numbers for each.

    They start as the selected ones, each once, without any copy of a `held_out` text or, with
    `sentences`, of one of its sentences. `notes` count the others by reason.
    """

    def __init__(
        self, texts: Iterable[str], selection: Selection, held_out: list[str], file: IO[str]
    ) -> None:
        self.file, lengths = file, array("q")

        def spooled() -> Iterator[str]:
            for text in selection.cut(texts):
                file.write(json.dumps(text) + "\n")
                lengths.append(len(text))
                yield text

        keys = _keys(spooled())
        short = np.array(lengths) <= (selection.max_characters or np.inf)
        copies = short & np.isin(keys, _keys(selection.cut(held_out)))
        usable = np.flatnonzero(short & ~copies)
        distinct = usable[np.unique(keys[usable], return_index=True)[1]]  # ordered by their keys
        self.rows = distinct[: selection.max_texts]
        left_out = {
            "longer than distillation.max_characters": int((~short).sum()),
            "copies of validation or test texts": int(copies.sum()),
            "repeats": len(usable) - len(distinct),
            "beyond distillation.max_texts": len(distinct) - len(self.rows),
        }
        self.notes = [
            f"Unlabelled texts left out, {why}: {n:,}." for why, n in left_out.items() if n
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[str]:
        return self._read(self.rows)

    def take(self, count: int) -> list[str]:
        """Remove a random sample, and return it."""
        sample, self.rows = self.rows[:count], self.rows[count:]
        return list(self._read(sample))

    def _read(self, rows: Rows) -> Iterator[str]:
        self.file.seek(0)
        return map(json.loads, compress(self.file, np.bincount(rows).tolist()))


def _keys(texts: Iterable[str]) -> Hashes:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return copy_keys(_NOT_LETTERS.sub("", text.lower()) or text for text in texts)
