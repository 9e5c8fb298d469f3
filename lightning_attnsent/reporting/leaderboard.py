"""A comparison as tables for the terminal, Markdown, LaTeX and HTML."""

import os
import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from rich import box, get_console
from rich.console import RenderableType, group
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from lightning_attnsent.reporting.heatmap import printable
from lightning_attnsent.reporting.pages import duration, render
from lightning_attnsent.reporting.side_by_side import SideBySide, explain_leaders
from lightning_attnsent.runs.comparison import Comparison, Leaderboard, compare
from lightning_attnsent.runs.folder import RunFolder
from lightning_attnsent.runs.ranking import Entry
from lightning_attnsent.storage import write_text

Table = list[list[str]]
"""Rows of cells, the header first."""

_ABSENT = "–"
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}", "\n": " "}
    | {"±": r"$\pm$", "–": "--"}
)


class Section(NamedTuple):
    """What every format shows."""

    title: str
    conclusion: str
    tables: list[Table]
    notes: list[str]


def publish(directory: Path) -> Comparison:
    """Compare the runs below `directory`, and write the comparison's files into it."""
    comparison = compare(directory)
    write_pages(comparison)
    return comparison


def refresh_pages(comparison: Comparison, allow: Collection[str] = ()) -> str:
    """`write_pages` if the folder can be written to. Returns a line that says what happened."""
    try:
        return f"Page: {write_pages(comparison, allow).resolve()}"
    except OSError as error:
        return f"The pages were not refreshed. {error}"


def write_pages(comparison: Comparison, allow: Collection[str] = ()) -> Path:
    """Write comparison.json, .md, .tex and .html into the folder, and return the last one's path.

    Scores on another file get pages of their own, named after that file.
    """
    name = f"comparison-{comparison.input.stem}" if comparison.input else "comparison"
    files = [comparison.directory / f"{name}.{kind}" for kind in ("json", "md", "tex", "html")]
    json, markdown, latex, page = files
    ours = json.is_file() and b'"leaderboards"' in json.read_bytes()
    for file in files:
        if file.exists() and not ours:
            raise FileExistsError(f"{file} was not written by compare. Rename it.")
    write_text(json, comparison.to_json())
    write_text(markdown, comparison_markdown(comparison))
    write_text(latex, comparison_latex(comparison))
    write_html(comparison, page, allow)
    return page


def write_html(comparison: Comparison, path: Path, allow: Collection[str] = ()) -> None:
    """The page with heatmaps. `allow` lists the outside classes that the models may build."""
    heatmaps = [
        SideBySide({}, []) if comparison.input else explain_leaders(board, allow)
        for board in comparison.leaderboards
    ]
    write_text(path, comparison_page(comparison, heatmaps, path.parent))


def comparison_page(comparison: Comparison, heatmaps: Sequence[SideBySide], folder: Path) -> str:
    """`heatmaps` has an item for each leaderboard. Links are relative to the page's `folder`."""

    def report_of(run: Path) -> str:
        report = RunFolder(run).report.resolve()
        try:
            return quote(os.fsencode(Path(os.path.relpath(report, folder.resolve())).as_posix()))
        except ValueError:  # on another Windows drive
            return report.as_uri()

    return render(
        "comparison.html",
        comparison=comparison,
        sections=list(_sections(comparison)),
        heatmaps=heatmaps,
        report_of=report_of,
    )


@group()
def comparison_text(comparison: Comparison) -> Iterator[RenderableType]:
    for title, conclusion, tables, notes in _sections(comparison):
        yield Text(f"\n{printable(title)}", style="bold")
        if conclusion:
            yield Text(printable(conclusion))
        yield from (_rich_table(*table) for table in tables)
        yield from (Text(printable(note), style="dim") for note in notes)


def comparison_markdown(comparison: Comparison) -> str:
    blocks = []
    for title, conclusion, tables, notes in _sections(comparison):
        blocks += [f"## {_markdown(title)}", _markdown(conclusion)]
        for header, *rows in tables:
            lines = [header, ["---"] * len(header), *rows]
            blocks.append("\n".join(f"| {' | '.join(map(_markdown, line))} |" for line in lines))
        blocks.append(_markdown(" ".join(notes)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def comparison_latex(comparison: Comparison) -> str:
    """A table for each leaderboard, for a document that loads the package booktabs."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for board in comparison.leaderboards:
        table = [["Setting", "Runs", "Val.", "Test ± s.d.", "Diff.", "p"]]
        table += ([*_scores(e)[:4], _shown("{:+.3f}", e.difference), _p(e)] for e in board.entries)
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in _filled(table))
        wraps = max(len(entry.name) for entry in board.entries) > 24
        first = r"p{0.36\linewidth}" if wraps else "l"
        if wraps:
            rows = [rf"\raggedright {row}" for row in rows]
        lines += [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{6pt}",
            rf"\caption{{{_latex(' '.join([_title(board) + '.', *board.notes]))}}}",
            rf"\begin{{tabular}}{{{first}{'r' * header.count(' & ')}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _sections(comparison: Comparison) -> Iterator[Section]:
    directory = comparison.directory
    for board in comparison.leaderboards:
        scores = [["Setting", "Runs", "Val.", "Test ± s.d.", "95% interval", "Against the first"]]
        costs = [["Setting", "Parameters", "Time", "Faithfulness (random)", "Best checkpoint"]]
        scores += map(_scores, board.entries)
        costs += (_costs(entry, directory) for entry in board.entries)
        yield Section(
            _title(board), board.conclusion, [_filled(scores), _filled(costs)], board.notes
        )
    if comparison.left_out:
        counts = Counter(run.status for run in comparison.left_out)
        title = "Not scored: " + ", ".join(f"{count} {status}" for status, count in counts.items())
        # A search prunes most of its trials on purpose, so those are only counted.
        rows = [
            [str(run.folder.relative_to(directory)), run.status, run.detail.partition("\n")[0]]
            for run in comparison.left_out
            if run.status != "pruned"
        ]
        yield Section(title, "", [[["Run", "Status", "Detail"], *rows]] if rows else [], [])


def _title(board: Leaderboard) -> str:
    return f"{board.metric_name[0].upper()}{board.metric_name[1:]} on {board.data}"


def _scores(entry: Entry) -> list[str]:
    verdict = _ABSENT if entry.test_score is None else entry.verdict
    if entry.p_value is not None:
        verdict += f" ({entry.difference:+.3f}, p={_p(entry)})".replace("=<", "<")
    return [
        entry.name,
        str(len(entry.runs)),
        _shown("{:.3f}", entry.val_score),
        _shown("{:.3f}", entry.test_score) + _shown(" ± {:.3f}", entry.test_std, absent=""),
        "{:.3f}–{:.3f}".format(*entry.test_interval) if entry.test_interval else _ABSENT,
        verdict,
    ]


def _p(entry: Entry) -> str:
    tiny = entry.p_value is not None and entry.p_value < 0.001
    return "<0.001" if tiny else _shown("{:.3f}", entry.p_value)


def _costs(entry: Entry, directory: Path) -> list[str]:
    return [
        entry.name,
        _shown("{:,.0f}", entry.parameters),
        duration(entry.train_seconds or 0),
        _shown("{:.3f} ({:.3f})", entry.comprehensiveness, entry.comprehensiveness_random),
        str(entry.best_checkpoint.relative_to(directory)),
    ]


def _shown(pattern: str, *values: float | None, absent: str = _ABSENT) -> str:
    return absent if None in values else pattern.format(*values)


def _filled(table: Table) -> Table:
    """`table` without the columns that are empty in every row."""
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) != {_ABSENT}]
    return [list(row) for row in zip(*columns, strict=True)]


def _rich_table(header: list[str], *rows: list[str]) -> RichTable:
    columns = [Column(name.replace(" (", "\n("), overflow="fold") for name in header]
    for column in columns:  # left to itself, rich would break names and numbers at 80 columns
        column.no_wrap = column is columns[0] or column.header == "95% interval"
    room = max(24, get_console().width - 80)
    table = RichTable(*columns, box=box.SIMPLE_HEAD, padding=0)
    for name, *cells in rows:
        name = textwrap.fill(name, room, break_long_words="=" not in name)
        table.add_row(*(Text(printable(cell)) for cell in (name, *cells)))
    return table


def _markdown(text: str) -> str:
    return re.sub(r"[\\|*`\[]|<(?!\d)|\b_|_\b", r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    if re.fullmatch(r"[-+]\d\.\d+", text):  # outside mathematics, a minus would be a hyphen
        return f"${text}$"
    escaped = printable(text).translate(_LATEX)
    return re.sub(r"\S{16,}=", r"\g<0>\\allowbreak ", escaped)  # a line may end after a long key
