"""Write a stream of rows in the format that a path's suffix names, whole or not at all."""

import csv
import gzip
import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, datetime
from functools import partial
from itertools import batched, chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import atomic
from lightning_attnsent.tables.columns import Row, as_text, distinct_names
from lightning_attnsent.tables.formulas import guarded, unguarded
from lightning_attnsent.tables.reader import STDIN

EXCEL_ROWS = 1_048_576
EXCEL_CHARACTERS = 32_767
PARQUET_GROUP_ROWS = 16_384


def write_table(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    numeric = [all(isinstance(cell, float) for cell in cells) for cells in columns.values()]
    rows = zip(*columns.values(), strict=True)
    write_rows(path, list(columns), rows, ["float64" if n else None for n in numeric])


def read_back(path: Path, *names: str) -> list[list[str]]:
    """The named columns of a CSV file from `write_table`, as the texts that were written."""
    import pyarrow.csv

    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=1 << 26),  # a block must hold the longest review
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=names, column_types=dict.fromkeys(names, "string")
        ),
    )
    return [unguarded(column.to_pylist()) for column in table.columns]


def write_rows(
    path: Path | None, names: Sequence[str], rows: Iterable[Row], types: Sequence[Any]
) -> None:
    """No `path` means CSV on standard output. Parquet needs `types`: Arrow's, or None for text."""
    if path is None:
        sys.stdout.flush()
        _write_csv(sys.stdout.buffer, names, rows)
        sys.stdout.flush()
        return
    write = _writer(path, types)
    try:
        with atomic(path) as unfinished, ExitStack() as stack:
            file: io.BufferedIOBase = stack.enter_context(unfinished.open("wb"))
            if path.suffix.lower() == ".gz":
                file = stack.enter_context(gzip.GzipFile(path.stem, "wb", 6, file))
            write(file, names, rows)
    except OSError as error:
        raise UserError(f"Cannot write {path}. {error.strerror or error}") from error


def check_output(output: Path | None, source: Path) -> None:
    """Refuse an unknown format, and the input: also through a link or on standard input."""
    if output is None:
        return
    original = Path("/dev/stdin") if source == STDIN else source
    if output.exists() and original.exists() and output.samefile(original):
        raise UserError(f"{output} is the input. Give --output another name.")
    _writer(output, [])


def _writer(path: Path, types: Sequence[Any]) -> Any:
    writers: dict[str, Any] = {
        ".csv": _write_csv,
        ".tsv": partial(_write_csv, delimiter="\t"),
        ".jsonl": _write_jsonl,
        ".parquet": partial(_write_parquet, types=types),
        ".xlsx": _write_xlsx,
    }
    write = writers.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if write is None or path.is_dir():
        raise UserError(
            f"Cannot write {path}. Name a file that ends in {', '.join(writers)}, "
            "with .gz after it to compress."
        )
    return write


def _write_csv(file: Any, names: Sequence[str], rows: Iterable[Row], delimiter: str = ",") -> None:
    # With a terminator of \n alone, csv would leave a \r inside a cell unquoted.
    sink = SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n".encode()))
    csv.writer(sink, delimiter=delimiter).writerows(
        map(_inert, row) for row in chain([names], rows)
    )


def _inert(cell: Any) -> str | float:
    if type(cell) is float and cell >= 0:  # as are most cells of a scored file
        return cell
    return guarded(as_text(cell))


def _write_jsonl(file: Any, names: Sequence[str], rows: Iterable[Row]) -> None:
    keys = distinct_names(names)
    encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode
    for row in rows:
        record = {key: cell if cell == cell else None for key, cell in zip(keys, row, strict=True)}
        file.write(f"{encode(record)}\n".encode())


def _write_parquet(
    file: Any, names: Sequence[str], rows: Iterable[Row], types: Sequence[Any]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        zip(distinct_names(names), (kind or "string" for kind in types), strict=True)
    )
    with pq.ParquetWriter(file, schema) as writer:
        for group in batched(rows, PARQUET_GROUP_ROWS):
            columns = [
                cells if kind else [None if cell is None else as_text(cell) for cell in cells]
                for kind, cells in zip(types, zip(*group, strict=True), strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))


def _write_xlsx(file: Any, names: Sequence[str], rows: Iterable[Row]) -> None:
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        dates = {
            date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for y, row in enumerate(chain([names], rows)):
            for x, cell in enumerate(row):
                # Excel keeps 15 digits and no time zones, so anything more is written as text.
                if isinstance(cell, int | float) and abs(cell) < 1e15:
                    failed = sheet.write(y, x, cell)
                elif type(cell) in dates and not getattr(cell, "tzinfo", None):
                    failed = sheet.write_datetime(y, x, cell, dates[type(cell)])
                else:
                    failed = (text := as_text(cell)) and sheet.write_string(y, x, text)
                if failed:
                    raise UserError(
                        f"Row {y + 1:,} does not fit Excel, which holds {EXCEL_ROWS:,} rows and "
                        f"{EXCEL_CHARACTERS:,} characters in a cell. Write .csv or .parquet."
                    )
