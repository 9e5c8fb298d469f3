"""Score a file of any length: each input row comes out again, with its prediction."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.results import Prediction
from lightning_attnsent.inference.streaming import console, in_blocks
from lightning_attnsent.tables.columns import Row, as_text, distinct_names, find_text
from lightning_attnsent.tables.reader import STDIN, open_table
from lightning_attnsent.tables.writers import write_rows

DECIMALS = 6


def score_file(
    predict: Callable[[Sequence[str]], list[Prediction]],
    labels: Sequence[str],
    source: Path,
    output: Path | None,
    text_column: str | None = None,
    unsure_below: float | None = None,
) -> Counter[str]:
    """Count the `rows` written and each flag. Source `-` is standard input; no output, stdout."""
    if output is not None and _is_input(output, source):
        raise UserError(f"{output} is the input. Give --output another name.")
    counts = Counter(rows=0)

    def results(prediction: Prediction) -> Row:
        flags = prediction.flags(unsure_below)
        for flag in flags:
            counts[flag] += 1
        numbers = [prediction.confidence, *(prediction.probabilities[label] for label in labels)]
        return [prediction.label, *(round(n, DECIMALS) for n in numbers), "; ".join(flags)]

    def scored(blocks: Iterator[list[Row]]) -> Iterator[Row]:
        for block in blocks:
            predictions = predict([as_text(row[text_at]).strip() for row in block])
            for row, prediction in zip(block, predictions, strict=True):
                yield [*row, *results(prediction)]
            counts["rows"] += len(block)

    # Rows printed to the same terminal would tear the bar.
    bar = output is not None or not sys.stdout.isatty()
    with open_table(source, [text_column]) as table, in_blocks(table, bar) as blocks:
        text_at = find_text(table.names, table.sample, text_column)
        for note in (*table.notes, f"Text column: {table.names[text_at].strip()!r}."):
            console.print(note)
        usual = ["prediction", "confidence", *(f"probability_{label}" for label in labels), "flag"]
        added = distinct_names([*table.names, *usual])[len(table.names) :]
        for name, free in zip(usual, added, strict=True):
            if name != free:
                console.print(f"The input has a column {name!r}, so the new one is {free!r}.")
        types = [*(table.types or [None] * len(table.names))]
        types += [None, *["float64"] * (1 + len(labels)), None]
        write_rows(output, table.names + added, scored(blocks), types)
    return counts


def _is_input(output: Path, source: Path) -> bool:
    """True also through a link, or where the shell redirects the file to standard input."""
    original = Path("/dev/stdin") if source == STDIN else source
    return output.exists() and original.exists() and output.samefile(original)
