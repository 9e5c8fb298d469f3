"""From the bytes of a text file to rows of cells."""

import csv
import json
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import chardet

from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import Column, named_header
from lightning_attnsent.tables.formulas import unguarded

MAX_TEXT_CHARACTERS = 5_000_000
SAMPLE_ROWS = 1000
# Given every code page, the detector mistakes English with one accent for Baltic or Hebrew.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932", "cp949")
NO_DELIMITER = "\x1f"


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Decoding is strict, so a byte that contradicts the sample is an error and not mojibake."""
    with path.open("rb") as file:
        # ASCII fits every encoding: only the first other byte tells, however late it comes.
        while (block := file.read(1 << 16)) and block.isascii():
            pass
        sample = block + file.read(1 << 16)
    encoding = encoding or chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise UnicodeError
    return path.open(encoding=encoding, newline="")


def json_records(lines: TextIO) -> Iterator[dict[str, Any]]:
    lines.seek(0)
    is_array = lines.read(99).lstrip().startswith("[")
    lines.seek(0)
    for number, line in enumerate([lines.read()] if is_array else lines):
        if line.isspace():
            continue
        try:
            value = json.loads(line.rstrip(), strict=False)
        except json.JSONDecodeError as error:
            raise UserError(
                f"Line {number + error.lineno:,} is not JSON ({error.msg}). "
                "Write one object per line."
            ) from error
        if "\\ud" in line or "\\uD" in line:  # half an emoji, from a cut text, cannot be saved
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        for record in value if is_array else [value]:
            if not isinstance(record, dict):
                raise UserError(f'Line {number + 1:,} is not an object such as {{"text": "..."}}.')
            yield record


def split_rows(lines: TextIO, is_table: bool, wanted: Collection[Column]) -> Iterator[list[str]]:
    """Rows at the delimiter that fits best. Unless `is_table`, prose is read as a text per line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    head = list(islice(lines, SAMPLE_ROWS))
    if sum(line.count("\0") for line in head) > sum(map(len, head)) / 4:
        raise UnicodeError  # binary, or UTF-16 without a byte-order mark
    fits = {mark: _fit(head, mark, is_table, wanted) for mark in (*"\t,;|", NO_DELIMITER)}
    delimiter = max(fits, key=lambda mark: fits[mark])
    if not any(fits[delimiter]):
        if not is_table:
            return ([text] if (text := line.rstrip("\r\n")) else [] for line in chain(head, lines))
        delimiter = NO_DELIMITER
    return map(unguarded, _parse(chain(head, lines), delimiter, _is_padded(head, delimiter)))


def _fit(
    head: list[str], delimiter: str, is_table: bool, wanted: Collection[Column]
) -> tuple[int, float]:
    """Rank a delimiter by the header that it reveals, then by the share of equally wide rows."""
    padded = _is_padded(head, delimiter)
    rows: list[list[str]] = []
    with suppress(UserError):  # a wrong delimiter breaks the quoting, as does the sample's end
        rows.extend(_parse(iter(head), delimiter, padded))
    widths = Counter(len(row) for row in rows if row)
    if not widths:
        return 0, 0
    width, count = widths.most_common(1)[0]
    share = count / widths.total()
    if padded and share < 0.9 and not is_table:  # the commas of prose
        return 0, 0
    header = named_header(rows, wanted)
    if header is not None and (len(rows[header]) > 1 or delimiter == NO_DELIMITER):
        return len(rows[header]), share
    is_prose = not is_table and delimiter != "\t" and (padded or share < 1 or count < 3)
    return 0, 0 if is_prose or width == 1 or share < 0.6 else share


def _is_padded(head: list[str], delimiter: str) -> bool:
    """Whether a space follows the delimiter as a rule, and so is no part of the cells."""
    lines = [line for line in head if delimiter in line]
    spaced = sum(line.partition(delimiter)[2].startswith(" ") for line in lines)
    return delimiter != "\t" and spaced > 0.9 * len(lines)


def _parse(lines: Iterator[str], delimiter: str, padded: bool) -> Iterator[list[str]]:
    if delimiter in ("\t", NO_DELIMITER):
        yield from _parse_with_stray_quotes(lines, delimiter)
        return
    # Strict, because a lenient reader lets an unclosed quote swallow the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    done = 0
    try:
        for row in reader:
            done = reader.line_num
            yield row
    except csv.Error as error:
        raise UserError(
            f"The row at line {done + 1:,} has an unclosed or stray quote, or a cell of over "
            f"{MAX_TEXT_CHARACTERS:,} characters ({error}). Put the cell in quotes and double "
            'those inside it: "a ""good"" one".'
        ) from error


def _parse_with_stray_quotes(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """Spreadsheets quote such files and most scripts do not, so bad quoting is read as text."""
    ahead: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterable[str]:
        while line := ahead.popleft() if ahead else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for row in csv.reader(feed(), delimiter=delimiter, strict=True):
                if len(taken) > 1 and all(
                    line.count(delimiter) >= len(row) - 1 > 0 for line in taken
                ):
                    break  # each line is a whole row: two stray quotes happened to pair up
                taken.clear()
                yield row
            else:
                return
        except csv.Error:
            pass
        yield taken[0].rstrip("\r\n").split(delimiter)
        ahead.extendleft(reversed(taken[1:]))
        taken.clear()
