"""Going through a table a block at a time, and telling the user how far it has got."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress, TextColumn

from lightning_attnsent.tables.columns import Column, Row, distinct_names, find_text
from lightning_attnsent.tables.reader import Table, describe_skipped, open_table

BLOCK_ROWS = 16_384  # the more, the more words repeat and are tokenized only once
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def open_texts(
    source: Path, text_column: Column, encoding: str | None, other_column: Column = None
) -> Iterator[tuple[Table, int]]:
    """A table and the position of its text column. The user is told how it was read."""
    with open_table(source, [text_column, other_column], encoding) as table:
        text_at = find_text(table.names, table.sample, text_column)
        console.print(*table.notes, f"Text column: {table.names[text_at].strip()!r}.", sep="\n")
        yield table, text_at


def with_columns(table: Table, added: dict[str, str | None]) -> tuple[list[str], list[Any]]:
    """The names and Parquet types of a table's columns and of `added` ones. None means text."""
    names = distinct_names([*table.names, *added])[len(table.names) :]
    for usual, free in zip(added, names, strict=True):
        if usual != free:
            console.print(f"The input has a column {usual!r}, so the new one is {free!r}.")
    return table.names + names, [*(table.types or [None] * len(table.names)), *added.values()]


@contextmanager
def in_blocks(table: Table, bar: bool = True) -> Iterator[Iterator[tuple[Row, ...]]]:
    """The rows under a progress bar, and afterwards the count of those that were left out."""
    progress = Progress(
        *Progress.get_default_columns(),
        TextColumn("{task.completed:,} rows"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (bar and console.is_terminal),
    )

    def counted() -> Iterator[tuple[Row, ...]]:
        task, done = progress.add_task("Scoring", total=table.length), 0
        for block in batched(table.rows, BLOCK_ROWS):
            yield block
            done += len(block)
            progress.update(task, completed=done, total=max(table.length, done + 1))

    with progress:
        yield counted()
    for line in describe_skipped(table.skipped):
        console.print(line)
