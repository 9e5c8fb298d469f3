"""Score a file of any length: each input row comes out again, with its prediction."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, repeat
from pathlib import Path

from lightning_attnsent.inference.results import Explanation, Prediction
from lightning_attnsent.inference.streaming import in_blocks, open_texts, with_columns
from lightning_attnsent.tables.columns import Row, as_text
from lightning_attnsent.tables.writers import check_output, write_rows

DECIMALS = 6


def score_file(
    predict: Callable[[Sequence[str]], list[Prediction]],
    labels: Sequence[str],
    source: Path,
    output: Path | None,
    text_column: str | None = None,
    unsure_below: float | None = None,
    encoding: str | None = None,
    explain: Callable[[Sequence[str]], list[Explanation]] | None = None,
) -> Counter[str]:
    """Count the `rows` written and each flag. Source `-` is standard input; no output, stdout.

    With `explain`, each row also gets its strongest words for and against the prediction.
    """
    check_output(output, source)
    counts = Counter(rows=0)

    def results(prediction: Prediction) -> Row:
        flags = prediction.flags(unsure_below)
        for flag in flags:
            counts[flag] += 1
        numbers = [prediction.confidence, *(prediction.probabilities[label] for label in labels)]
        return [prediction.label, *(round(n, DECIMALS) for n in numbers), "; ".join(flags)]

    def scored(row_blocks: Iterator[tuple[Row, ...]]) -> Iterator[Row]:
        for block in row_blocks:
            texts = [as_text(row[text_at]).strip() for row in block]
            words = _strongest_words(explain, texts) if explain else repeat((), len(texts))
            for row, prediction, strongest in zip(block, predict(texts), words, strict=True):
                yield [*row, *results(prediction), *strongest]
            counts["rows"] += len(block)

    # Rows printed to the same terminal would tear the bar.
    bar = output is not None or not sys.stdout.isatty()
    with (
        open_texts(source, text_column, encoding) as (table, text_at),
        in_blocks(table, bar) as row_blocks,
    ):
        added: dict[str, str | None] = {"prediction": None, "confidence": "float64"}
        added |= {f"probability_{label}": "float64" for label in labels}
        added |= dict.fromkeys(["flag", "words_for", "words_against"] if explain else ["flag"])
        names, types = with_columns(table, added)
        write_rows(output, names, scored(row_blocks), types)
    return counts


def _strongest_words(
    explain: Callable[[Sequence[str]], list[Explanation]], texts: list[str]
) -> Iterator[Row]:
    for few in batched(texts, 256):  # an explanation holds an object for every word
        for explanation in explain(few):
            yield [", ".join(explanation.strongest(sign)) for sign in (1, -1)]
