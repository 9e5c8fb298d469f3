"""Where texts come from: the bundled sample, the user's files, or memory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

from lightning_attnsent.data.downloads import is_archive, members
from lightning_attnsent.data.labelled import (
    Labelled,
    LabelledTable,
    joined,
    read_labelled,
    read_texts,
)
from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import Column, as_text
from lightning_attnsent.tables.folders import data_parts
from lightning_attnsent.tables.reader import Table, open_table, unpacked_name


@dataclass
class Corpus:
    """A data set. A `test` or `val` part that it lacks is split off from `train`.

    `caveats` accompany every score from this data. `public` says that anyone may see its texts.
    `subjects` says what each training row is about, if the test rows are about other things. The
    validation rows then are too, or their scores would flatter the model.
    """

    train: Labelled
    test: Labelled | None = None
    caveats: list[str] = field(default_factory=list)
    subjects: list[str] | None = None
    val: Labelled | None = None
    public: bool = False


class Source:
    """Loads a data set. A subclass needs only `load`."""

    unlabelled_path: Path | None = None
    may_be_cached = True  # whether what is computed from its texts may be left on disk

    def load(self) -> Corpus:
        raise NotImplementedError

    @property
    def has_labels(self) -> bool:
        """False if there are only `unlabelled` texts, and nothing to `load`."""
        return True

    def unlabelled(self) -> Iterator[str]:
        """The texts that have no label, as a stream."""
        return _unlabelled_texts(self.unlabelled_path)

    @property
    def name(self) -> str | None:
        """What runs on this data are called, if not by the name of its config file."""
        return None


@dataclass
class Sample(Source):
    path: Path | None = None
    unlabelled_path: Path | None = None

    def load(self) -> Corpus:
        if self.path:
            raise UserError("data.path needs a data set. For a file of your own, add data=file.")
        caveat = (
            "The bundled sample is model-written and model-labelled, so its scores say nothing "
            "about real reviews. For real data: attnsent train data=yelp (or data=imdb)"
        )
        path = Path(str(files("lightning_attnsent.sample") / "sample.csv"))
        return Corpus(read_labelled(path), caveats=[caveat], public=not self.unlabelled_path)


@dataclass
class InMemory(Source):
    """Texts and labels, read as a file with these two columns would be."""

    texts: Sequence[Any]
    labels: Sequence[Any]
    unlabelled_texts: Sequence[Any] = ()
    may_be_cached = False

    @property
    def has_labels(self) -> bool:
        return len(self.texts) > 0

    def load(self) -> Corpus:
        return Corpus(self._table().read())

    def unlabelled(self) -> Iterator[str]:
        yield from filter(None, (as_text(text).strip() for text in self.unlabelled_texts))
        if self.has_labels:
            yield from self._table().unlabelled()

    def _table(self) -> LabelledTable:
        rows = zip(self.texts, self.labels, strict=True)
        return LabelledTable(Table(["text", "label"], rows, len(self.texts)), "The input")


@dataclass
class OwnFiles(Source):
    """The user's tables. In `label_map`, a file's name may stand for a map of that file alone."""

    path: Path | list[Path] | None
    test_path: Path | None = None
    text_column: str | int | None = None
    label_column: str | int | None = None
    label_map: dict[Any, Any] | None = None
    val_path: Path | None = None
    unlabelled_path: Path | None = None
    encoding: str | None = None

    @property
    def paths(self) -> list[Path]:
        """The files of training rows."""
        return [self.path] if isinstance(self.path, Path) else self.path or []

    @property
    def name(self) -> str | None:
        paths = self.paths or filter(None, [self.unlabelled_path])
        return "+".join(Path(unpacked_name(path)).stem for path in paths) or None

    @property
    def has_labels(self) -> bool:
        return bool(self.paths) or self.unlabelled_path is None

    def load(self) -> Corpus:
        if not self.paths:
            raise UserError("data=file needs your labelled file: add data.path=reviews.csv")
        given = [*self.paths, *filter(None, [self.val_path, self.test_path])]
        for name, entry in (self.label_map or {}).items():
            if isinstance(entry, dict) and not any(path.match(str(name)) for path in given):
                raise UserError(f"data.label_map has a map for {name}, but no file has that name.")
        train, val, test = (
            joined({path: self.read(path) for path in self._files(part)})
            for part in ("train", "val", "test")
        )
        return Corpus(train, test if test.texts else None, val=val if val.texts else None)

    def read(self, path: Path) -> Labelled:
        """One file's labelled rows."""
        with self._open(path) as table:
            return table.read()

    def unlabelled(self) -> Iterator[str]:
        yield from _unlabelled_texts(self.unlabelled_path, self.text_column, self.encoding)
        for path in self._files("train"):
            with self._open(path) as table:
                yield from table.unlabelled()

    def _files(self, part: str) -> list[Path]:
        """The files of a part. A folder in `path` may have a subfolder for each."""
        if named := {"val": self.val_path, "test": self.test_path}.get(part):
            return [named]
        found = (data_parts(path) or {"train": path} for path in self.paths)
        return [parts[part] for parts in found if part in parts]

    @contextmanager
    def _open(self, path: Path) -> Iterator[LabelledTable]:
        entries = (self.label_map or {}).items()
        label_map = {old: new for old, new in entries if not isinstance(new, dict)}
        for name, entry in entries:
            if isinstance(entry, dict) and path.match(str(name)):
                label_map |= entry
        columns = self.text_column, self.label_column
        with open_table(path, columns, self.encoding) as table:
            yield LabelledTable(table, path, *columns, label_map)


def _unlabelled_texts(
    path: Path | None, text_column: Column = None, encoding: str | None = None
) -> Iterator[str]:
    """The texts of a table, or the unlabelled reviews of an aclImdb archive or folder."""
    if path is None:
        return iter(())
    if not path.exists():
        raise UserError(f"{path} does not exist. Correct data.unlabelled_path.")
    if is_archive(path) or any((path / top / "train/unsup").is_dir() for top in ("", "aclImdb")):
        reviews = unlabelled_reviews(path)
        if (first := next(reviews, None)) is not None:
            return chain([first], reviews)
    return read_texts(path, text_column, encoding)


def unlabelled_reviews(aclimdb: Path) -> Iterator[str]:
    """The 50,000 reviews without a label in IMDB's archive or folder."""
    for _, content in members(aclimdb, re.compile(r"(^|/)train/unsup/\d+_0\.txt$").search):
        yield content.decode().replace("<br />", "\n")
