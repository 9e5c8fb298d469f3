"""Where labelled texts come from."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.feather

from lightning_attnsent.data.downloads import download, is_archive, members
from lightning_attnsent.data.labelled import (
    Labelled,
    LabelledTable,
    joined,
    read_labelled,
    read_texts,
)
from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import cached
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


class Row(NamedTuple):
    part: str  # train or test
    text: str
    label: str
    subject: str = ""


class Source:
    """Loads a data set. A subclass needs only `load`."""

    unlabelled_path: Path | None = None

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
        reviews = _unlabelled_reviews(path)
        if (first := next(reviews, None)) is not None:
            return chain([first], reviews)
    return read_texts(path, text_column, encoding)


def _unlabelled_reviews(aclimdb: Path) -> Iterator[str]:
    for _, content in members(aclimdb, re.compile(r"(^|/)train/unsup/\d+_0\.txt$").search):
        yield content.decode().replace("<br />", "\n")


@dataclass
class Published(Source):
    """A public data set: downloaded from `url`, or read from `path`. `rows` is its true size."""

    url: str
    sha256: str
    rows: list[int]
    path: Path | None = None
    unlabelled_path: Path | None = field(default=None, kw_only=True)

    def parse(self, path: Path) -> list[Row]:
        raise NotImplementedError

    def fetch(self) -> Path:
        return download(self.url, self.sha256, "data.path")

    def load(self) -> Corpus:
        path = self.path or self.fetch()
        if not path.exists():
            raise UserError(f"{path} does not exist. Correct data.path, or drop it to download.")
        if is_archive(path):  # unpacking takes ten times as long as reading the parsed rows
            table = cached(
                "corpora",
                replace(self, path=path, unlabelled_path=None),
                lambda to: pa.feather.write_feather(self._table(path), to),
                pa.feather.read_table,
            )
        else:
            table = self._table(path)
        parts = [table.filter(pa.compute.equal(table["part"], p)) for p in ("train", "test")]
        train, test = (Labelled(p["text"].to_pylist(), p["label"].to_pylist()) for p in parts)
        found = [len(part) for part in parts if len(part)]
        corpus = Corpus(train, test if test.texts else None)
        if all(subjects := parts[0]["subject"].to_pylist()):
            corpus.subjects = subjects
        # A file of another size may hold the user's own texts in this data set's format.
        corpus.public = found == self.rows and not self.unlabelled_path
        if found != self.rows:
            corpus.caveats.append(
                f"This is not the official data set: it has {found} rows, not {self.rows}."
            )
        return corpus

    def _table(self, path: Path) -> pa.Table:
        try:
            rows = self.parse(path)
        except (ValueError, KeyError) as error:
            raise UserError(
                f"{path} is not in this data set's format. For a table of your own, use data=file."
            ) from error
        if not any(row.part == "train" for row in rows):
            raise UserError(f"{path} holds none of the files of {self.url}. Check data.path.")
        return pa.table(list(zip(*rows, strict=True)), names=Row._fields)


@dataclass
class UciSentences(Published):
    """One file of Kotzias et al. (2015). `sha256` is that file's, as the zip has no known one."""

    member: str = "yelp_labelled.txt"

    def fetch(self) -> Path:
        def check(archive: Path) -> None:
            if hashlib.sha256(self._content(archive)).hexdigest() != self.sha256:
                raise UserError(f"{self.member} in {archive} is damaged. Delete the archive.")

        archive = download(self.url, None, "data.path", check)
        check(archive)  # a file placed by hand has not been checked yet
        return archive

    def _content(self, path: Path) -> bytes:
        if path.suffix == ".txt":
            return path.read_bytes()
        found = members(path, lambda name: Path(name).name == self.member)
        return next(found, ("", b""))[1]

    def parse(self, path: Path) -> list[Row]:
        # Neither a CSV reader nor splitlines(): the sentences hold stray quotes and U+0085.
        lines = self._content(path).decode("utf-8-sig").split("\n")
        rows = [line.rsplit("\t", 1) for line in lines if line.strip()]
        names = {"0": "negative", "1": "positive"}
        return [Row("train", text.strip(), names[label.strip()]) for text, label in rows]


class Imdb(Published):
    """The Large Movie Review Dataset of Maas et al. (2011)."""

    def unlabelled(self) -> Iterator[str]:
        yield from super().unlabelled()
        yield from _unlabelled_reviews(self.path or self.fetch())

    def parse(self, path: Path) -> list[Row]:
        wanted = re.compile(
            r"(?:^|/)(train|test)/(?:(neg|pos)/(\d+)_\d+|urls_(neg|pos))\.txt$"
        ).search
        found = [
            (m, content.decode())
            for name, content in sorted(members(path, wanted))
            if (m := wanted(name))
        ]
        films = {
            (m[1], m[4], str(i)): url
            for m, urls in found
            if m[4]
            for i, url in enumerate(urls.split())
        }
        names = {"neg": "negative", "pos": "positive"}
        return [
            Row(m[1], text.replace("<br />", "\n"), names[m[2]], films.get((m[1], m[2], m[3]), ""))
            for m, text in found
            if m[2]
        ]


@dataclass
class YelpReviews(Published):
    """Yelp Polarity or Yelp Full of Zhang, Zhao and LeCun (2015). `names` renames labels 1, 2..."""

    names: list[str] | None = None

    def parse(self, path: Path) -> list[Row]:
        if path.suffix == ".csv":
            found = [("train.csv", path.read_bytes())]
        else:
            found = list(members(path, re.compile(r"(^|/)(train|test)\.csv$").search))
        names = dict(enumerate(self.names or "12345", start=1))
        rows: list[Row] = []
        for name, content in found:
            table = pa.csv.read_csv(
                pa.py_buffer(content),
                pa.csv.ReadOptions(column_names=["label", "text"]),
                convert_options=pa.csv.ConvertOptions(column_types={"text": pa.string()}),
            )
            part = Path(name).stem
            rows += [
                Row(part, text.replace("\\n", "\n").replace('\\"', '"'), names[label])
                for label, text in zip(*table.to_pydict().values(), strict=True)
            ]
        return rows
