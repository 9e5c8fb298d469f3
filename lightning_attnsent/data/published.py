"""Public data sets: their downloads and their file formats."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.feather

from lightning_attnsent.data.downloads import download, is_archive, members
from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.data.sources import Corpus, Source, unlabelled_reviews
from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import cached


class Row(NamedTuple):
    part: str  # train or test
    text: str
    label: str
    subject: str = ""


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
        yield from unlabelled_reviews(self.path or self.fetch())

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
