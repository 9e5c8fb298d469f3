"""Seeded, stratified splits that keep copies of a text together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import numpy.typing as npt
import xxhash
from annotated_types import Ge, Gt, Lt

from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.data.sources import Corpus
from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import digest
from lightning_attnsent.tables.columns import label_key

Rows = npt.NDArray[np.int64]
Hashes = npt.NDArray[np.uint64]


@dataclass
class Splits:
    """`train`, `val` and `test` index `texts` and `targets`, and `targets` index `labels`."""

    texts: list[str]
    targets: Rows
    labels: list[str]
    train: Rows
    val: Rows
    test: Rows
    duplicates: int  # rows that repeat an earlier row's text
    overlap: int  # test rows whose text is also a training or validation row
    hashes: Hashes  # of each text
    groups: Hashes  # equal for copies of a text, and for training rows on one subject
    source_rows: Rows  # of each text in its file, counted from 1 below the header
    source_files: list[str]  # of each text; empty unless data.path names several files
    notes: list[str]  # what else the user should know about this split, in sentences

    def digest(self, rows: Rows | slice = slice(None)) -> str:
        """Identifies the texts and labels of `rows`."""
        return digest([self.hashes[rows].tobytes(), self.targets[rows].tobytes(), *self.labels])


@dataclass(frozen=True)
class Splitter:
    """Divides a corpus. A fraction applies only if the corpus lacks that part.

    With `folds`, the training part is cut into that many, and number `fold` is the test part.
    `train_rows` (validation rows included) and `test_rows` take a stratified subset.
    """

    test_fraction: Annotated[float, Ge(0), Lt(1)]
    val_fraction: Annotated[float, Ge(0), Lt(1)]
    train_rows: Annotated[int, Gt(0)] | None = None
    test_rows: Annotated[int, Gt(0)] | None = None
    folds: Annotated[int, Ge(2)] | None = None
    fold: Annotated[int, Ge(0)] | None = None

    def __post_init__(self) -> None:
        if (self.folds, self.fold) != (None, None) and self.fold not in range(self.folds or 0):
            folds = self.folds or 10
            raise UserError(
                "Cross-validation needs data.split.folds, and a data.split.fold from 0 to one "
                f"less. To run all: -m data.split.folds={folds} 'data.split.fold=range({folds})'"
            )

    def __call__(self, corpus: Corpus, seed: int) -> Splits:
        labels = _ordered(set(corpus.train.labels))
        if len(labels) < 2:
            raise UserError(
                f"Training needs at least two classes, but the labels are only {labels}. "
                "Check data.label_column and data.label_map."
            )
        notes = []
        if corpus.test and self.folds:
            notes.append("The folds are cut from the training part. The test part is not used.")
            corpus = replace(corpus, test=None)
        if corpus.test and not self.test_fraction:
            notes.append("The data has its own test part, which data.split.test_fraction=0 keeps.")
        parts = [part or Labelled([], []) for part in (corpus.train, corpus.test, corpus.val)]
        texts = [text for part in parts for text in part.texts]
        targets = np.concatenate([encode_labels(part.labels, labels) for part in parts])
        copies = copy_keys(texts)

        _, first, original = np.unique(copies, return_index=True, return_inverse=True)
        groups = copies
        if corpus.subjects:  # a copy follows the subject of the text's first row
            subjects = np.r_[_hashes(corpus.subjects), copies[len(corpus.subjects) :]]
            groups = subjects[first][original]

        def divide(rows: Rows, share: float, keys: Hashes, *seeds: int) -> tuple[Rows, Rows]:
            taken = _stratified(keys[rows], targets[rows], share, np.random.default_rng(seeds))
            return rows[taken], rows[~taken]

        ends = np.cumsum([len(part.texts) for part in parts])
        train, test, val = np.split(np.arange(len(texts)), ends[:2])
        if self.folds:
            taken = assign_folds(groups[train], targets[train], self.folds, seed) == self.fold
            test, train = train[taken], train[~taken]
        elif corpus.test is None:
            test, train = divide(train, self.test_fraction, groups, seed, 0)
        if self.test_rows and self.test_rows < len(test):  # an official test set stays fixed
            test, _ = divide(test, self.test_rows / len(test), copies, 0, 1)
        if self.train_rows and self.train_rows < len(train):
            train, _ = divide(train, self.train_rows / len(train), copies, seed, 2)
        overlap = int(np.isin(original[test], original[np.r_[train, val]]).sum())
        if corpus.val is None:
            val, train = divide(train, self.val_fraction, groups, seed, 3)
        elif repeated := np.isin(original[val], original[train]).sum():
            notes.append(f"Validation rows whose text is also in the training part: {repeated:,}.")
        if (
            ((self.test_fraction or self.folds) and not len(test))
            or (self.val_fraction and not len(val))
            or np.count_nonzero(np.bincount(targets[train])) < len(labels)
        ):
            raise UserError(
                f"Too few distinct texts to split: {len(train)} for training, {len(val)} for "
                f"validation and {len(test)} for testing, in {len(labels)} classes. Add rows."
            )
        numbers = [n for part in parts for n in part.rows or range(1, len(part.texts) + 1)]
        files = [file for part in parts for file in part.files or [""] * len(part.texts)]
        return Splits(
            *(texts, targets, labels, train, val, test),
            duplicates=len(copies) - len(first),
            overlap=overlap,
            hashes=_hashes(texts),
            groups=groups,
            source_rows=np.array(numbers),
            source_files=files if corpus.train.files else [],
            notes=notes,
        )


def sample(rows: Rows, count: int | None = None) -> Rows:
    """Always the same random choice of up to `count` rows, or order of all."""
    return np.random.default_rng(0).permutation(rows)[:count]


def copy_keys(texts: Iterable[str]) -> Hashes:
    """A number for each text, which is equal for texts that count as copies of each other."""
    return _hashes(text.strip().lower() for text in texts)


def assign_folds(keys: Hashes, targets: Rows, folds: int, seed: int) -> Rows:
    """Each row's fold. The folds share out every class, and equal keys stay together.

    A class with only one key gets -1: it is in no fold, as training could not do without it.
    """
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    classes = targets[first]
    by_class_then_size = np.lexsort(
        (np.random.default_rng([seed, 4]).random(len(sizes)), -sizes, classes)
    )
    fold = np.argsort(by_class_then_size) % folds  # in that order, each fold takes one in turn
    return np.where(np.bincount(classes)[classes] > 1, fold, -1)[group]


def encode_labels(found: list[str], labels: list[str]) -> Rows:
    """The position of each found label among a model's `labels`."""
    known = {label_key(label): i for i, label in enumerate(labels)}
    distinct = dict.fromkeys(found)
    if strange := [label for label in distinct if label_key(label) not in known]:
        raise UserError(
            f"Some rows have labels that the model was not trained on: {strange[:8]}. "
            f"The classes are {labels}. Map or drop them with data.label_map (training) or "
            "--label-map."
        )
    position = {label: known[label_key(label)] for label in distinct}
    return np.array([position[label] for label in found], dtype=np.int64)


def _hashes(texts: Iterable[str]) -> Hashes:
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


def _ordered(labels: set[str]) -> list[str]:
    try:
        return sorted(sorted(labels), key=float)
    except ValueError:
        return sorted(labels)


def _stratified(
    keys: Hashes, targets: Rows, share: float, rng: np.random.Generator
) -> npt.NDArray[np.bool_]:
    """Mark about `share` of each class's rows, but never all. Equal keys stay together."""
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    taken = np.zeros(len(sizes), dtype=bool)
    for target in np.flatnonzero(np.bincount(targets)):
        groups = rng.permutation(np.flatnonzero(targets[first] == target))
        room = round(share * sizes[groups].sum())
        for g, size in zip(groups[:-1].tolist(), sizes[groups].tolist(), strict=False):
            if size <= room:
                taken[g], room = True, room - size
            elif not room:
                break
    return taken[group]
