"""The one reader of users' files: any supported format, as a stream of rows."""

import gzip
import shutil
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TextIO

from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import Column, Row, as_text, find_header, named_header
from lightning_attnsent.tables.textfiles import SAMPLE_ROWS, json_records, open_text, split_rows

STDIN = Path("-")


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
            table = (
                _read_folder(source, encoding)
                if source.is_dir()
                else _read_file(source, wanted, encoding, stack)
            )

        def guarded(rows: Iterator[Row]) -> Iterator[Row]:
            with _explained(source):
                yield from rows

        table.rows = guarded(table.rows)
        yield table


def unpacked_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in (".gz", ".zip") else path.name


@contextmanager
def _explained(source: Path) -> Iterator[None]:
    prefix = f"Cannot read {'standard input' if source == STDIN else source}."
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{prefix} It is not text in one known encoding. Save it as CSV in UTF-8."
        ) from error
    except (UserError, OSError, EOFError, zlib.error) as error:
        raise UserError(f"{prefix} {getattr(error, 'strerror', None) or error}") from error


def _read_file(
    source: Path, wanted: Collection[Column], encoding: str | None, stack: ExitStack
) -> Table:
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
        return _read_parquet(path, stack)
    if _magic(path) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _read_workbook(path, wanted)

    lines = stack.enter_context(open_text(path, encoding))
    start = lines.read(1 << 16)
    lines.seek(0)
    suffix = Path(unpacked_name(source)).suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json") or "".join(start[:99].split()).startswith('{"'):
        table = _read_json(lines)
    else:
        length = path.stat().st_size * start.count("\n") // max(len(start), 1)
        table = _from_grid(split_rows(lines, suffix in (".csv", ".tsv"), wanted), length, wanted)
    if not lines.encoding.lower().startswith("utf"):
        table.notes.append(f"Read as {lines.encoding}. If letters look wrong, save it as UTF-8.")
    return table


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


def _read_folder(folder: Path, encoding: str | None) -> Table:
    """A text per `.txt` file, labelled with the name of its subfolder."""
    found = (path.relative_to(folder) for path in chain(folder.glob("*"), folder.glob("*/**/*")))
    files = sorted(p for p in found if "/." not in f"/{p.as_posix()}" and (folder / p).is_file())
    texts = [path for path in files if path.suffix.lower() in (".txt", "")]
    if not texts:
        raise UserError(
            "It has no .txt files. Give a file, or a folder with a subfolder per class."
        )
    if nested := next((path for path in texts if len(path.parts) > 2), None):
        raise UserError(f"{nested} is too deep. Give the folder that has a subfolder per class.")

    def row(path: Path) -> Row:
        with _explained(path), open_text(folder / path, encoding) as file:
            return path.as_posix(), file.read(), path.parent.name

    skipped = +Counter({"not a .txt file": len(files) - len(texts)})
    return Table(["file", "text", "label"], map(row, texts), len(texts), skipped=skipped)
