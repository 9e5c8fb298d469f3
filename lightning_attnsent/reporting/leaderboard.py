"""A comparison as tables for the terminal, Markdown and HTML."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich import box, get_console
from rich.console import RenderableType, group
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from lightning_attnsent.reporting.heatmap import printable
from lightning_attnsent.reporting.pages import duration, render
from lightning_attnsent.reporting.side_by_side import SideBySide, explain_leaders
from lightning_attnsent.runs.comparison import Comparison, Entry, compare
from lightning_attnsent.storage import write_text


class Section(NamedTuple):
    """What every format shows. A table is a list of rows, the header first."""

    title: str
    tables: list[list[list[str]]]
    notes: list[str]


def publish(directory: Path) -> Comparison:
    """Compare the runs below `directory` and write comparison.json, .md and .html into it."""
    comparison = compare(directory)
    write_text(directory / "comparison.json", comparison.to_json())
    write_text(directory / "comparison.md", comparison_markdown(comparison))
    write_text(directory / "comparison.html", comparison_html(comparison))
    return comparison


@group()
def comparison_text(comparison: Comparison) -> Iterator[RenderableType]:
    for title, tables, notes in _sections(comparison):
        yield Text(f"\n{printable(title)}", style="bold")
        yield from (_rich_table(*table) for table in tables)
        yield from (Text(note, style="dim") for note in notes)


def comparison_markdown(comparison: Comparison) -> str:
    blocks = []
    for title, tables, notes in _sections(comparison):
        blocks.append(f"## {_markdown(title)}")
        for header, *rows in tables:
            lines = [header, ["---"] * len(header), *rows]
            blocks.append("\n".join(f"| {' | '.join(map(_markdown, line))} |" for line in lines))
        blocks.append(" ".join(notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def comparison_html(comparison: Comparison) -> str:
    """The page with heatmaps, for which the leading models are loaded."""
    return comparison_page(
        comparison, [explain_leaders(board) for board in comparison.leaderboards]
    )


def comparison_page(comparison: Comparison, heatmaps: Sequence[SideBySide]) -> str:
    """`heatmaps` has an item per leaderboard."""
    sections = list(_sections(comparison))
    return render("comparison.html", comparison=comparison, sections=sections, heatmaps=heatmaps)


def _sections(comparison: Comparison) -> Iterator[Section]:
    directory = comparison.directory
    for board in comparison.leaderboards:
        scores = [["Setting", "Seeds", "Val.", "Test ± s.d.", "95% interval", "Against the first"]]
        costs = [["Setting", "Parameters", "Time", "Faithfulness (random)", "Best checkpoint"]]
        scores += map(_scores, board.entries)
        costs += (_costs(entry, directory) for entry in board.entries)
        yield Section(f"Accuracy on {board.data}", [scores, costs], board.notes)
    if comparison.left_out:
        counts = Counter(run.status for run in comparison.left_out)
        title = "Not scored: " + ", ".join(f"{count} {status}" for status, count in counts.items())
        # A search prunes most of its trials on purpose, so those are only counted.
        rows = [
            [str(run.folder.relative_to(directory)), run.status, run.detail.partition("\n")[0]]
            for run in comparison.left_out
            if run.status != "pruned"
        ]
        yield Section(title, [[["Run", "Status", "Detail"], *rows]] if rows else [], [])


def _scores(entry: Entry) -> list[str]:
    verdict = entry.verdict
    if entry.p_value is not None:
        p = "p<0.001" if entry.p_value < 0.001 else f"p={entry.p_value:.3f}"
        verdict += f" ({entry.difference:+.3f}, {p})"
    return [
        entry.name,
        str(len(entry.seeds)),
        _shown("{:.3f}", entry.val_accuracy),
        f"{entry.test_accuracy:.3f}" + _shown(" ± {:.3f}", entry.test_std, absent=""),
        "{:.3f}–{:.3f}".format(*entry.test_interval),
        verdict,
    ]


def _costs(entry: Entry, directory: Path) -> list[str]:
    return [
        entry.name,
        _shown("{:,.0f}", entry.parameters),
        duration(entry.train_seconds or 0),
        _shown("{:.3f} ({:.3f})", entry.comprehensiveness, entry.comprehensiveness_random),
        str(entry.best_checkpoint.relative_to(directory)),
    ]


def _shown(pattern: str, *values: float | None, absent: str = "–") -> str:
    return absent if None in values else pattern.format(*values)


def _rich_table(header: list[str], *rows: list[str]) -> RichTable:
    columns = [Column(name.replace(" (", "\n("), overflow="fold") for name in header]
    # Left to itself, rich would break names in mid-word at 80 columns.
    columns[0].no_wrap = True
    room = max(24, get_console().width - 80)
    table = RichTable(*columns, box=box.SIMPLE_HEAD, padding=0)
    for name, *cells in rows:
        table.add_row(*(Text(printable(cell)) for cell in (textwrap.fill(name, room), *cells)))
    return table


def _markdown(text: str) -> str:
    return re.sub(r"[\\|*`\[]|<(?!\d)|\b_|_\b", r"\\\g<0>", printable(text))
