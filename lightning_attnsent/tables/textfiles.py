"""From the bytes of a text file to rows of cells."""

import codecs
import csv
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import chardet

from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.columns import Column, named_header
from lightning_attnsent.tables.formulas import unguarded

MAX_TEXT_CHARACTERS = 5_000_000
SAMPLE_ROWS = 1000
NO_DELIMITER = "\x1f"
MIN_CONFIDENCE = 0.02  # four short rows in a rare code page get about 0.05
NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding with data.encoding= or --encoding."


def open_text(path: Path, encoding: str | None) -> TextIO:
    """The file in the given or the detected encoding, which every byte must fit."""
    encoding = encoding or _detect_encoding(path)
    try:
        "".encode(encoding)
    except LookupError as error:
        raise UserError(f"{encoding!r} is not an encoding, such as cp1250 or gbk.") from error
    _check_encoding(path, encoding)
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return path.open(encoding="utf-8-sig" if is_utf8 else encoding, newline="")


def _detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        # ASCII fits every encoding: only the first other byte tells, however late it comes.
        while (block := file.read(1 << 16)) and block.isascii():
            pass
        sample = block + file.read(1 << 16)
    found = chardet.detect(sample, prefer_superset=True)
    if found["encoding"] is None or (sample and found["confidence"] < MIN_CONFIDENCE):
        _check_encoding(path, "utf-8")  # most often it is damaged UTF-8, so name the line
        raise UserError(f"Its encoding is not clear. {NAME_THE_ENCODING}")
    return found["encoding"]


def _check_encoding(path: Path, encoding: str) -> None:
    line = 1
    with path.open("rb") as file:
        try:
            for text in codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), encoding):
                line += text.count("\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].count(b"\n")
            raise UserError(
                f"Line {line:,} has a byte that is not {encoding}. {NAME_THE_ENCODING}"
            ) from error


def split_rows(lines: TextIO, is_table: bool, wanted: Collection[Column]) -> Iterator[list[str]]:
    """Rows at the delimiter that fits best. Unless `is_table`, prose is read as a text per line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    head = list(islice(lines, SAMPLE_ROWS))
    if sum(line.count("\0") for line in head) > sum(map(len, head)) / 4:
        raise UserError(f"It is binary, or UTF-16 without a byte-order mark. {NAME_THE_ENCODING}")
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
