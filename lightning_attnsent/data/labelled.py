"""Texts and labels from a user's file, with every row accounted for."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import Column, Row, as_text, find_label, find_text, label_key
from lightning_attnsent.tables.reader import Table, open_table
from lightning_attnsent.tables.textfiles import MAX_TEXT_CHARACTERS

MAX_CLASSES = 1000
FEW_CLASSES = 20  # more than this, with under two rows each, are ids
MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "#value!", "#ref!", "#div/0!", "#name?"}


@dataclass
class Labelled:
    """`skipped` counts rows by reason. `notes` tell the user how the file was understood."""

    texts: list[str]
    labels: list[str]
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


@contextmanager
def open_labelled(
    path: Path,
    text_column: Column = None,
    label_column: Column = None,
    label_map: Mapping[Any, Any] | None = None,
) -> Iterator[Table]:
    """A table of two columns, text and label. Its `notes` are complete once its rows are read.

    Columns are names or numbers from 1. `label_map` renames labels, or drops them with None.
    """

    def rows() -> Iterator[Row]:
        classes, found = _Classes(label_name, label_map or {}), False
        for row in table.rows:
            text, written = as_text(row[text_at]).strip(), as_text(row[label_at]).strip()
            if len(text) > MAX_TEXT_CHARACTERS:
                raise UserError(
                    f"The text {text[:40]!r}... in {path} has {len(text):,} characters; the limit "
                    f"is {MAX_TEXT_CHARACTERS:,}. Shorten it or remove its row."
                )
            if not text:
                table.skipped["no text"] += 1
            elif written == label_name and text == text_name:
                table.skipped["repeated header"] += 1
            elif label := classes[written]:
                found = True
                yield text, label
            else:
                table.skipped["dropped by the label map" if label is None else "no label"] += 1
        if not found:
            reasons = "".join(f"; {reason}: {rows:,}" for reason, rows in table.skipped.items())
            raise UserError(
                f"{path} has no row with both a text in {text_name!r} and a label in "
                f"{label_name!r}{reasons}."
            )
        if unused := classes.renames.keys() - map(label_key, classes):
            table.notes.append(f"The label map names labels that no row has: {sorted(unused)}.")

    with open_table(path, (text_column, label_column)) as table:
        text_at = find_text(table.names, table.sample, text_column)
        label_at = find_label(table.names, table.sample, label_column, text_at, table.headed)
        text_name, label_name = table.names[text_at].strip(), table.names[label_at].strip()
        table.notes.append(f"Text column: {text_name!r}. Label column: {label_name!r}.")
        yield replace(table, names=[text_name, label_name], rows=rows(), types=[])


def read_labelled(
    path: Path,
    text_column: Column = None,
    label_column: Column = None,
    label_map: Mapping[Any, Any] | None = None,
) -> Labelled:
    """All of `open_labelled`, with each label in one spelling."""
    texts: list[str] = []
    labels: list[str] = []
    with open_labelled(path, text_column, label_column, label_map) as table:
        for text, label in table.rows:
            texts.append(text)
            labels.append(label)
    labels = _in_commonest_spelling(labels)
    counts = Counter(labels)
    if len(counts) > max(FEW_CLASSES, len(labels) / 2):
        raise _too_many(table.names[1], f"{len(counts):,} different values in {len(labels):,} rows")
    if lone := [label for label, rows in counts.items() if rows == 1]:
        table.notes.append(f"Labels with a single row, which may be typos: {lone[:10]}.")
    return Labelled(texts, labels, table.skipped, table.notes)


class _Classes(dict[str, str | None]):
    """From a label as written to its class: empty if it is missing, None if it is dropped."""

    def __init__(self, column: str, label_map: Mapping[Any, Any]) -> None:
        self.column = column
        self.renames = {label_key(as_text(old)): new for old, new in label_map.items()}
        self.seen: set[str] = set()

    def __missing__(self, written: str) -> str | None:
        key = label_key(written)
        renamed = self.renames.get(key, "" if key in MISSING else written)
        label = self[written] = None if renamed is None else as_text(renamed).strip()
        if label:
            self.seen.add(label_key(label))
        if len(self.seen) > MAX_CLASSES:
            raise _too_many(self.column, f"more than {MAX_CLASSES:,} different values, the limit")
        return label


def _too_many(column: str, amount: str) -> UserError:
    return UserError(
        f"The label column {column!r} has {amount}. If it is an id or a text, choose another with "
        "data.label_column= (training) or --label-column."
    )


def _in_commonest_spelling(labels: list[str]) -> list[str]:
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(label_key(label), label)
        for label, _ in Counter(labels).most_common()
    }
    return [spelling[label] for label in labels]
