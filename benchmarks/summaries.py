"""How right and how costly `attnsent summarize` is, on a run's test rows.

summaries.py RUN    the first class's share, in test rows resampled to hold 20% to 80% of it
summaries.py RUN --rows 1000000    time and memory beside `attnsent predict`
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from measuring import ATTNSENT, measure, print_table

from lightning_attnsent import Predictor
from lightning_attnsent.inference.shares import estimate_shares
from lightning_attnsent.tables.writers import read_back, write_rows


def accuracy(run: Path, texts: list[str], labels: list[str]) -> Iterator[dict[str, str]]:
    predictor, rng = Predictor.load(run), np.random.default_rng(0)
    probabilities, first = predictor.probabilities(texts), np.array(labels) == predictor.labels[0]
    for size in (100, 500, 2000):
        results = []
        for wanted in np.linspace(0.2, 0.8, 300):
            members = round(wanted * size)
            rows = [rng.choice(probabilities[first], members)]
            sample = np.concatenate([*rows, rng.choice(probabilities[~first], size - members)])
            share, low, high = np.array(estimate_shares(sample, predictor.facts))[:, 0]
            counted, truth = np.mean(predictor.decide(sample) == 0), members / size
            results.append(
                [abs(counted - truth), abs(share - truth), high - low, low <= truth <= high]
            )
        counting_error, error, width, coverage = 100 * np.mean(results, axis=0)
        yield {
            "Rows": f"{size:,}",
            "Error of counting predictions": f"{counting_error:.1f} points",
            "Error of the estimate": f"{error:.1f} points",
            "Interval's width": f"{width:.1f} points",
            "Covers the truth": f"{coverage:.0f}%",
        }


def cost(run: Path, texts: list[str], rows: int) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "texts.csv"), Path(folder, "scored.csv")
        numbered = ([f"{texts[row % len(texts)]} {row}", f"shop {row % 12}"] for row in range(rows))
        write_rows(source, ["text", "shop"], numbered, [None, None])
        for command, *options in (["predict", "--output", output], ["summarize", "--by", "shop"]):
            measured = measure(ATTNSENT, command, run, "--input", source, *options)
            yield {
                "Command": str(command),
                "Time": f"{measured.seconds:.1f} s",
                "Peak memory": f"{measured.megabytes:.0f} MB",
            }


def main(run: Path, rows: int = 0) -> None:
    texts, labels = read_back(run / "predictions.csv", "text", "label")
    print_table(cost(run, texts, rows) if rows else accuracy(run, texts, labels))


if __name__ == "__main__":
    typer.run(main)
