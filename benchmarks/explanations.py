"""Faithfulness and speed of each explanation method, on a run's test texts: explanations.py RUN"""

import random
import timeit
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import typer
from measuring import print_table

from lightning_attnsent import Predictor
from lightning_attnsent.inference.explaining import Weights
from lightning_attnsent.inference.faithfulness import faithfulness
from lightning_attnsent.inference.results import Method
from lightning_attnsent.tables.writers import read_back

OPPOSING = 0.5  # a word opposes the prediction if deleting it raises the log-odds by more


def weights(predictor: Predictor, texts: list[str], method: Method) -> Weights:
    return np.array([word.weight for e in predictor.explain_all(texts, method) for word in e.words])


def quality(predictor: Predictor, texts: list[str]) -> Iterator[dict[str, str]]:
    opposing = weights(predictor, texts, Method.LEAVE_ONE_OUT) < -OPPOSING
    for method in Method:
        if method is not Method.LEAVE_ONE_OUT:
            against = weights(predictor, texts, method)[opposing] < 0
            found = faithfulness(predictor, texts, method)
            yield {
                "Method": method.value,
                f"Right sign, of {opposing.sum()} opposing words": "no sign"
                if method is Method.ATTENTION
                else f"{against.mean():.1%}",
                **{
                    key: f"{found[key]:.3f} (random {found[key + '_random']:.3f})"
                    for key in ("comprehensiveness", "sufficiency")
                },
            }


def speed(predictor: Predictor, texts: list[str]) -> Iterator[dict[str, str]]:
    for method in Method:
        row = {"Method": method.value}
        for words in (20, 250, 4000):
            text = " ".join(islice(cycle(" ".join(texts).split()), words))
            if method is Method.LEAVE_ONE_OUT and words > 250:
                row[f"{words:,} words"] = "not timed"
                continue
            times = timeit.repeat(partial(predictor.explain, text, method), number=1, repeat=5)
            row[f"{words:,} words"] = f"{1000 * median(times):.0f} ms"
        yield row


def main(run: Path, sample: int = 100, timed: bool = False) -> None:
    (texts,) = read_back(run / "predictions.csv", "text")
    measure = speed if timed else quality
    print_table(measure(Predictor.load(run), random.Random(0).sample(texts, sample)))


if __name__ == "__main__":
    typer.run(main)
