"""Texts and labels from a user's file, with every row accounted for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning_attnsent.data.columns import Column, as_text, find_label, find_text, label_key
from lightning_attnsent.data.tables import open_table
from lightning_attnsent.data.textfiles import MAX_TEXT_CHARACTERS
from lightning_attnsent.errors import UserError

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


def read_labelled(
    path: Path,
    text_column: Column = None,
    label_column: Column = None,
    label_map: Mapping[Any, Any] | None = None,
) -> Labelled:
    """Columns are names or numbers from 1. `label_map` renames labels, or drops them with None."""
    texts: list[str] = []
    labels: list[str] = []
    with open_table(path, (text_column, label_column)) as table:
        text_at = find_text(table.names, table.sample, text_column)
        label_at = find_label(table.names, table.sample, label_column, text_at, table.headed)
        text_name, label_name = table.names[text_at], table.names[label_at]
        classes = _Classes(label_name, label_map or {})
        for row in table.rows:
            text, written = as_text(row[text_at]).strip(), as_text(row[label_at])
            if len(text) > MAX_TEXT_CHARACTERS:
                raise UserError(
                    f"The text {text[:40]!r}... in {path} has {len(text):,} characters; the limit "
                    f"is {MAX_TEXT_CHARACTERS:,}. Shorten it or remove its row."
                )
            if not text:
                table.skipped["no text"] += 1
            elif written == label_name and text == text_name.strip():
                table.skipped["repeated header"] += 1
            elif label := classes[written]:
                texts.append(text)
                labels.append(label)
            else:
                table.skipped["dropped by the label map" if label is None else "no label"] += 1

    if not texts:
        reasons = "".join(f"; {reason}: {rows:,}" for reason, rows in table.skipped.items())
        raise UserError(
            f"{path} has no row with both a text in {text_name!r} and a label in {label_name!r}"
            f"{reasons}."
        )
    labels = _in_commonest_spelling(labels)
    counts = Counter(labels)
    if len(counts) > max(FEW_CLASSES, len(labels) / 2):
        raise classes.too_many(f"{len(counts):,} different values in {len(labels):,} rows")
    notes = [
        *table.notes,
        f"Text column: {text_name.strip()!r}. Label column: {label_name.strip()!r}.",
    ]
    if unused := classes.renames.keys() - map(label_key, classes):
        notes.append(f"data.label_map names labels that no row has: {sorted(unused)}.")
    if lone := [label for label, rows in counts.items() if rows == 1]:
        notes.append(f"Labels with a single row, which may be typos: {lone[:10]}.")
    return Labelled(texts, labels, table.skipped, notes)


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
            raise self.too_many(f"more than {MAX_CLASSES:,} different values, the limit")
        return label

    def too_many(self, amount: str) -> UserError:
        return UserError(
            f"The label column {self.column!r} has {amount}. If it is an id or a text, choose "
            "another with data.label_column= (training) or --label-column."
        )


def _in_commonest_spelling(labels: list[str]) -> list[str]:
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(label_key(label), label)
        for label, _ in Counter(labels).most_common()
    }
    return [spelling[label] for label in labels]
