"""The one reader of users' files: any supported format, as a stream of rows."""

import gzip
import re
import shutil
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TextIO

from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import (
    Column,
    Row,
    as_text,
    find_header,
    is_nested,
    is_numbered_header,
    named_header,
    needed_fields,
)
from lightning_attnsent.tables.folders import data_parts, unzip, visible_files
from lightning_attnsent.tables.labelled_lines import find_line_format
from lightning_attnsent.tables.records import json_records, nested_fields
from lightning_attnsent.tables.textfiles import SAMPLE_ROWS, open_text, split_rows

STDIN = Path("-")
UNLABELLED_FOLDERS = ("unsup", "unlabelled", "unlabeled")


@dataclass
class Table:
    """Every row is as wide as `names`. `skipped` is complete once `rows` is exhausted."""

    names: list[str]
    rows: Iterator[Row]
    length: int  # an estimate, for progress bars
    headed: bool = True
    types: list[Any] = field(default_factory=list)  # Arrow types, where the format has them
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    sample: list[Row] = field(init=False)

    def __post_init__(self) -> None:
        self.sample = list(islice(self.rows, SAMPLE_ROWS))
        self.rows = chain(self.sample, self.rows)


@contextmanager
def open_table(
    source: Path, wanted: Collection[Column] = (), encoding: str | None = None
) -> Iterator[Table]:
    """Open a file, a folder or `-`. The columns that the user `wanted` help to find the header."""
    with ExitStack() as stack:
        with _explained(source):
            table = _read(source, wanted, encoding, stack)

        def guarded(rows: Iterator[Row]) -> Iterator[Row]:
            with _explained(source):
                yield from rows

        table.rows = guarded(table.rows)
        yield table


def describe_skipped(skipped: Counter[str], where: str = "") -> list[str]:
    return [f"Skipped rows{where}, {why}: {rows:,}." for why, rows in skipped.items() if rows]


def unpacked_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in (".gz", ".zip") else path.name


def with_labels_split_off(table: Table) -> Table:
    """A single column of lines that start or end with a label, as a column of each."""
    if len(table.names) > 1:
        return table
    form = find_line_format([line for row in table.sample if (line := as_text(row[0]).strip())])
    if form is None:
        return table
    table.notes.append(f"Each line {'starts' if form.label_first else 'ends'} with its label.")
    rows = (form.split(as_text(row[0])) for row in table.rows)
    return replace(table, names=["text", "label"], rows=rows, headed=True, types=[])


@contextmanager
def _explained(source: Path) -> Iterator[None]:
    prefix = f"Cannot read {'standard input' if source == STDIN else source}."
    try:
        yield
    except (UserError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise UserError(f"{prefix} {getattr(error, 'strerror', None) or error}") from error


def _read(
    source: Path, wanted: Collection[Column], encoding: str | None, stack: ExitStack
) -> Table:
    if source.is_dir():
        return _read_folder(source, encoding)
    # Formats are told by content, and a late byte can decide the encoding: both need a real file.
    path = source
    if source == STDIN:
        path = _spool(sys.stdin.buffer, stack)
    elif not source.is_file():
        path = _spool(stack.enter_context(source.open("rb")), stack)
    if _magic(path).startswith(b"\x1f\x8b"):
        with gzip.open(path) as unpacked:
            path = _spool(unpacked, stack)
    if _magic(path) == b"PAR1":
        return _with_nested_fields(_read_parquet(path, stack), wanted)
    if _magic(path) == b"PK\x03\x04" and (content := unzip(path, stack)):
        return _read(content, wanted, encoding, stack)
    if _magic(path) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _read_workbook(path, wanted)

    lines = stack.enter_context(open_text(path, encoding))
    start = lines.read(1 << 16)
    lines.seek(0)
    suffix = Path(unpacked_name(source)).suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*(\[\s*)?\{\s*"', start):
        table = _with_nested_fields(_read_json(lines), wanted)
    elif start.startswith("__label__"):  # fastText's format, whatever commas the texts have
        rows: Iterator[Row] = ([line] for line in lines if line.strip())
        table = with_labels_split_off(Table(["text"], rows, _count_lines(path, start)))
    else:
        rows = split_rows(lines, suffix in (".csv", ".tsv"), wanted)
        table = _from_grid(rows, _count_lines(path, start), wanted)
    if not (encoding or lines.encoding.lower().startswith("utf")):
        table.notes.append(
            f"Warning: the file is not valid UTF-8, and was read as {lines.encoding}. If letters "
            "look wrong, name its encoding with data.encoding= or --encoding."
        )
    return table


def _count_lines(path: Path, start: str) -> int:
    """An estimate from the start of the file."""
    return path.stat().st_size * start.count("\n") // max(len(start), 1)


def _spool(stream: BinaryIO | gzip.GzipFile, stack: ExitStack) -> Path:
    path = Path(stack.enter_context(TemporaryDirectory())) / "input"
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _from_grid(rows: Iterator[Row], length: int, wanted: Collection[Column]) -> Table:
    """A table from bare cells, which may have a title, a header and blank rows."""
    head = list(islice(rows, SAMPLE_ROWS))
    if all(map(_is_blank, head)):
        raise UserError("It is empty.")
    if is_numbered_header(head[0]) and not all(map(_is_blank, head[1:])):
        del head[0]
    header = find_header(head, wanted)
    skipped: Counter[str] = Counter()
    if header is None:
        width = mode(len(row) for row in head if not _is_blank(row))
        names, start = [f"column_{i + 1}" for i in range(width)], 0
        notes = ["No header found: the first row is data."]
    else:
        names, start, notes = [as_text(cell) for cell in head[header]], header + 1, []
        skipped += Counter({"above the header": sum(not _is_blank(row) for row in head[:header])})

    def body() -> Iterator[Row]:
        width, blanks = len(names), 0
        for number, row in enumerate(chain(head[start:], rows), start + 1):
            # In a single column, a blank line between texts is an empty text.
            if not row or (width > 1 and _is_blank(row)):
                blanks += 1
                skipped["blank"] += 1
                continue
            if blanks and width == 1:
                del skipped["blank"]
                yield from repeat([""], blanks)
            blanks = 0
            if len(row) != width:
                if not _is_blank(row[width:]):
                    raise UserError(
                        f"Row {number:,} has {len(row)} cells, but the table has {width} columns. "
                        "Put quotes around a text that holds the delimiter."
                    )
                row = [*row[:width], *[""] * (width - len(row))]
            yield row

    return Table(names, body(), length, header is not None, notes=notes, skipped=skipped)


def _is_blank(row: Row) -> bool:
    for cell in row:  # noqa: SIM110, as this runs once per row and all() takes thrice as long
        if cell != "" and not (isinstance(cell, str) and cell.isspace()):
            return False
    return True


def _read_workbook(path: Path, wanted: Collection[Column]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
    except CalamineError as error:
        raise UserError(
            f"It is not a readable workbook ({error}). Unpack it if it is an archive, "
            "or save it again without a password."
        ) from error

    def promise(sheet: Any) -> tuple[bool, int]:
        return named_header(sheet.to_python(nrows=SAMPLE_ROWS), wanted) is not None, sheet.height

    sheet = max(sheets, key=promise)
    # Excel stores every number as a float.
    rows = (
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in (sheet.iter_rows() if sheet.height else ())
    )
    table = _from_grid(rows, sheet.height, wanted)
    if len(sheets) > 1:
        table.notes.append(f"Read only the sheet {sheet.name!r}, of {len(sheets)} sheets.")
    return table


def _read_parquet(path: Path, stack: ExitStack) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def rows() -> Iterator[Row]:
        try:
            for batch in file.iter_batches(SAMPLE_ROWS, use_threads=False):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
        except (pa.ArrowException, ValueError) as error:
            raise UserError(f"{error} Export it again, or as CSV.") from error

    try:
        file = stack.enter_context(pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False))
    except pa.ArrowException as error:
        raise UserError(f"{error} Export it again.") from error
    schema = file.schema_arrow
    return Table(schema.names, rows(), file.metadata.num_rows, types=schema.types)


def _read_json(lines: TextIO) -> Table:
    names: dict[str, Any] = {}
    length = 0
    for record in json_records(lines):  # a key may first appear in the last record
        names |= record
        length += 1
    if not names:
        raise UserError("It is empty.")
    return Table(list(names), ([*map(record.get, names)] for record in json_records(lines)), length)


def _with_nested_fields(table: Table, wanted: Collection[Column]) -> Table:
    """The table with a further column for a text or label inside an object, as `review.text`."""

    def fields(row: Row) -> dict[str, Any]:
        return dict(nested_fields(dict(zip(table.names, row, strict=True))))

    plain = [name for i, name in enumerate(table.names) if not is_nested(table.sample, i)]
    inner = {
        name: None
        for row in table.sample
        for name, value in fields(row).items()
        if name not in table.names and not isinstance(value, dict)
    }
    if not (needed := needed_fields(inner, plain, wanted)):
        return table
    rows = ([*row, *map(fields(row).get, needed)] for row in table.rows)
    types = table.types and table.types + [None] * len(needed)
    return replace(table, names=table.names + needed, rows=rows, types=types)


def _read_folder(folder: Path, encoding: str | None) -> Table:
    """A text per `.txt` file, labelled with the name of its subfolder."""
    files, parts = visible_files(folder), data_parts(folder)
    texts = [path for path in files if path.suffix.lower() in (".txt", "")]
    if not texts:
        raise UserError(
            "It has no .txt files. Give a file, or a folder with a subfolder per class."
        )
    depth = 3 if parts else 2  # train/positive/1.txt or positive/1.txt
    if nested := next((path for path in texts if len(path.parts) > depth), None):
        raise UserError(f"{nested} is too deep. Give the folder that has a subfolder per class.")

    def row(path: Path) -> Row:
        labelled = len(path.parts) == depth and path.parent.name not in UNLABELLED_FOLDERS
        with _explained(path), open_text(folder / path, encoding) as file:
            return path.as_posix(), file.read(), path.parent.name if labelled else ""

    skipped = +Counter({"not a .txt file": len(files) - len(texts)})
    table = Table(["file", "text", "label"], map(row, texts), len(texts), skipped=skipped)
    if len(parts) > 1:
        table.notes.append(f"Read {', '.join(p.name for p in parts.values())} as one table.")
    return table
