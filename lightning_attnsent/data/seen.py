"""Which labelled texts a model has learned from, so that later runs can tell when scores leak."""

import base64
from dataclasses import dataclass, field, replace

import numpy as np

from lightning_attnsent.data.splits import Hashes, Rows, Splits, copy_keys

UNKNOWN_TEXTS = (
    "It is not known which texts {model} was trained on. If validation or test texts were among "
    "them, these scores are too high."
)


def _no_keys() -> Hashes:
    return np.empty(0, np.uint64)


@dataclass(frozen=True)
class Seen:
    """The `copy_keys` of the texts that a model was trained on, and of its validation texts."""

    train: Hashes = field(default_factory=_no_keys)
    val: Hashes = field(default_factory=_no_keys)

    @staticmethod
    def unpack(packed: dict[str, str]) -> "Seen":
        return Seen(**{k: np.frombuffer(base64.b64decode(v), "<u8") for k, v in packed.items()})

    def pack(self) -> dict[str, str]:
        """As a checkpoint stores it."""
        return {k: base64.b64encode(v.astype("<u8")).decode() for k, v in vars(self).items()}

    def __or__(self, other: "Seen") -> "Seen":
        train = np.union1d(self.train, other.train)
        return Seen(train, np.setdiff1d(np.union1d(self.val, other.val), train))

    def count_leaks(self, splits: Splits, rows: Rows) -> int:
        """How many `rows` it was trained on. Texts that the data itself repeats in its training
        part are not counted: they are reported with the split."""
        elsewhere = np.setdiff1d(self.train, keys_of(splits, splits.train))
        return int(np.isin(keys_of(splits, rows), elsewhere).sum())

    def keep_in_same_parts(self, splits: Splits) -> Splits:
        """Leave each text that it was trained or validated on in that part. Were the rows split
        anew, training would be stopped and calibrated on texts that the model already knows."""
        rows = np.union1d(splits.train, splits.val)
        keys = keys_of(splits, rows)
        trained = np.isin(keys, self.train)
        validates = ~trained & (np.isin(keys, self.val) | np.isin(rows, splits.val))
        train, val = rows[~validates], rows[validates]
        usable = len(val) and len(np.unique(splits.targets[train])) == len(splits.labels)
        return replace(splits, train=train, val=val) if trained.any() and usable else splits


def keys_of(splits: Splits, rows: Rows) -> Hashes:
    return copy_keys(splits.texts[row] for row in rows.tolist())
