"""Faithfulness and speed of each explanation method: explanations.py RUN"""

import csv
import random
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median

import typer
from measuring import print_table
from scipy.stats import kendalltau

from lightning_attnsent import Predictor
from lightning_attnsent.inference.faithfulness import faithfulness
from lightning_attnsent.inference.results import Method


def rows(predictor: Predictor, texts: list[str]) -> Iterator[dict[str, str]]:
    review = " ".join(" ".join(texts).split()[:250])
    weights = {
        m: [[w.weight for w in e.words] for e in predictor.explain_all(texts[:30], m)]
        for m in Method
    }
    for method in Method:
        found = faithfulness(predictor, texts, method)
        pairs = zip(weights[method], weights[Method.LEAVE_ONE_OUT], strict=True)
        seconds = median(
            timeit.repeat(partial(predictor.explain, review, method), number=1, repeat=9)
        )
        tau = mean(kendalltau(*pair).statistic for pair in pairs)
        yield {
            "Method": method.value,
            **{
                key: f"{found[key]:.3f} (random {found[key + '_random']:.3f})"
                for key in ("comprehensiveness", "sufficiency")
            },
            "Kendall's tau with leave-one-out": f"{tau:.2f}",
            "250 words": f"{1000 * seconds:.0f} ms",
        }


def main(run: Path, sample: int = 100) -> None:
    with (run / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    print_table(rows(Predictor.load(run), random.Random(0).sample(texts, sample)))


if __name__ == "__main__":
    typer.run(main)
