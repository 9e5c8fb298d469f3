"""Texts and labels from a user's file, with every row accounted for."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import (
    FEW_CLASSES,
    Column,
    as_text,
    find_label,
    find_text,
    label_key,
)
from lightning_attnsent.tables.reader import Table, open_table, with_labels_split_off
from lightning_attnsent.tables.textfiles import MAX_TEXT_CHARACTERS
from lightning_attnsent.text.chunks import valid

MAX_CLASSES = 1000
MISSING = {
    *("", "na", "<na>", "n/a", "nan", "null"),
    *("#n/a", "#value!", "#ref!", "#div/0!", "#name?"),
}


@dataclass
class Labelled:
    """Texts and their labels.

    `skipped` counts rows by reason, and `notes` tell the user how the file was understood.
    `rows` holds each text's row in its table, counted from 1 below the header; without it, the
    texts are numbered in order. `files` holds each text's file, if there are several.
    """

    texts: list[str]
    labels: list[str]
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


class LabelledTable:
    """An open table with its text and label columns. It can be read once.

    Columns are names or numbers from 1. `label_map` renames labels, or drops them with None.
    Rows that are left out are counted in `table.skipped`.
    """

    def __init__(
        self,
        table: Table,
        source: Path | str,
        text_column: Column = None,
        label_column: Column = None,
        label_map: Mapping[Any, Any] | None = None,
    ) -> None:
        table = with_labels_split_off(table)
        if len(table.names) == 1:
            raise UserError(
                f"{source} has one column, and its lines do not start or end with one of a few "
                "labels. Give a table with a text column and a label column."
            )
        self.table, self.source = table, source
        self.text_at = find_text(table.names, table.sample, text_column)
        self.label_at = find_label(
            table.names, table.sample, label_column, self.text_at, table.headed
        )
        self.names = [table.names[at].strip() for at in (self.text_at, self.label_at)]
        self.classes = _Classes(self.names[1], label_map or {})
        table.notes.append("Text column: {!r}. Label column: {!r}.".format(*self.names))

    def rows(self) -> Iterator[tuple[int, str, str]]:
        """Number, text and label of each row that has a text. A missing label is empty."""
        skipped, answer_at = self.table.skipped, self._answer_column()
        for number, row in enumerate(self.table.rows, 1):
            text = _text(row[self.text_at], self.source)
            written = _label(row[self.label_at], self.names[1])
            if not text:
                skipped["no text"] += 1
            elif [text, written] == self.names:
                skipped["repeated header"] += 1
            elif answer_at is not None and row[answer_at] != "accept":
                skipped["label not accepted in the column 'answer'"] += 1
            elif (label := self.classes[written]) is None:
                skipped["dropped by the label map"] += 1
            else:
                if not label:
                    skipped["no label"] += 1
                yield number, text, label
        if not self.classes.seen:
            reasons = "".join(f"; {reason}: {rows:,}" for reason, rows in skipped.items())
            raise UserError(
                f"{self.source} has no row with both a text in {self.names[0]!r} and a label in "
                f"{self.names[1]!r}{reasons}."
            )
        if unused := self.classes.renames.keys() - map(label_key, self.classes):
            self.table.notes.append(
                f"The label map names labels that no row has: {sorted(unused)}."
            )

    def unlabelled(self) -> Iterator[str]:
        return (text for _, text, label in self.rows() if not label)

    def read(self) -> Labelled:
        """The rows that have a label, with each label in one spelling."""
        numbers, texts, written = zip(*(row for row in self.rows() if row[2]), strict=True)
        labels, notes = _in_commonest_spelling(written), self.table.notes
        counts = Counter(labels)
        if combination := _find_combination(counts):
            raise _several_labels(self.names[1], combination)
        if len(counts) > max(FEW_CLASSES, len(labels) / 2):
            amount = f"{len(counts):,} different values in {len(labels):,} rows"
            raise _too_many(self.names[1], amount)
        if lone := [label for label, rows in counts.items() if rows == 1]:
            notes.append(f"Labels with a single row, which may be typos: {lone[:10]}.")
        return Labelled(list(texts), labels, self.table.skipped, notes, list(numbers))

    def _answer_column(self) -> int | None:
        """The column in which Prodigy records whether the annotator accepted the row's label."""
        names = self.table.names
        if "answer" not in names or (at := names.index("answer")) == self.label_at:
            return None
        answers = {as_text(row[at]) for row in self.table.sample} - {""}
        return at if answers and answers <= {"accept", "reject", "ignore"} else None


@contextmanager
def open_labelled(
    path: Path,
    text_column: Column = None,
    label_column: Column = None,
    label_map: Mapping[Any, Any] | None = None,
    encoding: str | None = None,
) -> Iterator[Table]:
    """A table of two columns, text and label. Its `notes` are complete once its rows are read."""
    with open_table(path, (text_column, label_column), encoding) as table:
        found = LabelledTable(table, path, text_column, label_column, label_map)
        rows = ((text, label) for _, text, label in found.rows() if label)
        yield replace(found.table, names=found.names, rows=rows, types=[])


def read_labelled(
    path: Path,
    text_column: Column = None,
    label_column: Column = None,
    label_map: Mapping[Any, Any] | None = None,
    encoding: str | None = None,
) -> Labelled:
    with open_table(path, (text_column, label_column), encoding) as table:
        return LabelledTable(table, path, text_column, label_column, label_map).read()


def read_texts(
    path: Path, text_column: Column = None, encoding: str | None = None
) -> Iterator[str]:
    """A table's texts as a stream, without the empty ones. A single column needs no name."""
    with open_table(path, [text_column], encoding) as table:
        at = find_text(table.names, table.sample, text_column) if len(table.names) > 1 else 0
        yield from filter(None, (_text(row[at], path) for row in table.rows))


def joined(parts: Mapping[Path, Labelled]) -> Labelled:
    """The rows of several files, one file after another."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    whole = Labelled([], [])
    for path, part in parts.items():
        whole.texts += part.texts
        whole.labels += part.labels
        whole.skipped += part.skipped
        whole.notes += [f"{path.name}: {note}" for note in part.notes]
        whole.notes.append(f"{path.name}: {len(part.texts):,} rows.")
        whole.rows += part.rows
        whole.files += [str(path)] * len(part.texts)
    whole.labels = _in_commonest_spelling(whole.labels)
    return whole


def _text(cell: Any, source: Path | str) -> str:
    text = "" if isinstance(cell, dict | list) else valid(as_text(cell).strip())
    if len(text) > MAX_TEXT_CHARACTERS:
        raise UserError(
            f"The text {text[:40]!r}... in {source} has {len(text):,} characters; the limit "
            f"is {MAX_TEXT_CHARACTERS:,}. Shorten it or remove its row."
        )
    return text


def _label(cell: Any, column: str) -> str:
    """A label as written. Annotation tools write `["good"]` or `{"good": 1.0, "bad": 0.0}`."""
    if isinstance(cell, str) and cell[:1] in ("[", "{"):  # the same, saved in a CSV file
        with suppress(ValueError, SyntaxError, TypeError):
            cell = ast.literal_eval(cell)
    if isinstance(cell, dict) and all(isinstance(v, int | float | None) for v in cell.values()):
        cell = [name for name, score in cell.items() if (score or 0) > 0.5]
    if isinstance(cell, list) and len(cell) < 2:
        cell = cell[0] if cell else None
    if isinstance(cell, dict | list):
        raise _several_labels(column, as_text(cell))
    return as_text(cell).strip()


def _find_combination(labels: Collection[str]) -> str | None:
    """A label such as `joy,anger` or `3,17` that is made of others."""
    keys = {label: label_key(label) for label in labels}
    parts = {label: re.split(r"\s*[,;|#]\s*", key) for label, key in keys.items()}
    uses = Counter(part for found in parts.values() for part in set(found))
    for label, found in parts.items():
        # With a space, it may be one answer among others: `Yes, often` and `Yes, rarely`.
        recurs = " " not in keys[label] and any(uses[part] > 1 for part in found)
        if len(found) > 1 and all(found) and (recurs or set(found) <= set(keys.values())):
            return label
    return None


def _several_labels(column: str, example: str) -> UserError:
    return UserError(
        f"Rows hold several labels or values in {column!r}, such as {example[:80]}, which is not "
        "supported. Keep one label in each row, or choose another column with "
        "data.label_column= (training) or --label-column."
    )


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


def _in_commonest_spelling(labels: Sequence[str]) -> list[str]:
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(label_key(label), label)
        for label, _ in Counter(labels).most_common()
    }
    return [spelling[label] for label in labels]
