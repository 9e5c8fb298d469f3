"""Accuracy against time, beside scikit-learn and fastText on the same splits.

Times are of the whole process, from raw text to the test score, and need an idle machine.
"""

import csv
import re
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median, stdev

import numpy as np
import typer
from measuring import PEERS, ROOT, data_overrides, load, measure, print_table, train

from lightning_attnsent.data.splits import Splits

LINEAR = {
    "TF-IDF": "tfidf",
    "TF-IDF with characters": "tfidf-characters",
    "Naive-Bayes weights": "naive-bayes-weights",
    "fastText": "fasttext",
}
OURS = ["model=gru_bahdanau", "experiment=imdb_fast", "experiment=imdb_best"]
Point = tuple[float, float]  # seconds, accuracy


def save_splits(splits: Splits, work: Path) -> list[Path]:
    """The linear models get our validation rows for training too."""
    parts = {"train.csv": np.r_[splits.train, splits.val], "test.csv": splits.test}
    for name, rows in parts.items():
        with (work / name).open("w", encoding="utf-8", newline="") as file:
            cells = ((splits.texts[row], splits.labels[splits.targets[row]]) for row in rows)
            csv.writer(file).writerows([("text", "label"), *cells])
    return [work / name for name in parts]


def linear(names: list[str], files: list[Path], peer: Path | None) -> Iterator[tuple[str, Point]]:
    for name in names:
        if python := peer if name == "fastText" else sys.executable:
            measured = measure(python, PEERS / "linear.py", LINEAR[name], *files)
            yield name, (measured.seconds, measured.result)


def ours(work: Path, *overrides: str) -> Point:
    """With an empty token cache."""
    with tempfile.TemporaryDirectory() as cache:
        measured, metrics = train(work, *overrides, ATTNSENT_CACHE=cache)
    return measured.seconds, metrics["test/accuracy"]


def unpack(folder: Path | None, work: Path) -> Path:
    """IMDB as a folder of text files: unpacking is part of downloading, not of a run."""
    source = load(*data_overrides("imdb", folder)).source
    with tarfile.open(source.path or source.fetch()) as archive:  # type: ignore[attr-defined]
        archive.extractall(work, [m for m in archive if "unsup" not in m.name], filter="data")
    return work / "aclImdb"


def summary(name: str, points: list[Point]) -> dict[str, str]:
    seconds, scores = zip(*points, strict=True)
    spread = f" ± {stdev(scores):.4f}" if len(scores) > 1 else ""
    return {
        "Model": name,
        "Accuracy": f"{mean(scores):.4f}{spread}",
        "Seconds": f"{median(seconds):.1f}",
        "Runs": str(len(points)),
    }


def plot(results: dict[str, list[Point]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, points in results.items():
        x, y = median(p[0] for p in points), mean(p[1] for p in points)
        axes.scatter(x, y, color="#2d96f5" if name in OURS else "#777777")
        axes.annotate(name, (x, y), xytext=(0, 6), textcoords="offset points", ha="center", size=8)
    axes.set(
        xscale="log", xlabel="seconds from raw text to test score", ylabel="IMDB test accuracy"
    )
    axes.margins(0.15)
    figure.savefig(path, dpi=110)


def main(
    data: Path | None = None,
    peer_python: Path | None = None,
    repeats: int = 3,
    small: str = "",
    only: str = "",
    picture: Path = ROOT / "docs/images/accuracy-time.png",
) -> None:
    """All of IMDB, with `repeats` seeds. `small` instead scores the linear models on other data,
    as in --small "yelp" or --small "imdb data.split.train_rows=2000". `only` filters by name."""
    peer = peer_python or (Path(sys.executable) if find_spec("fasttext") else None)
    name, *overrides = (small or "imdb").split()
    overrides += data_overrides(name, data)
    results: dict[str, list[Point]] = {}
    (runs := ROOT / "multirun/accuracy").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        raw = None if small else unpack(data, work)
        for seed in range(repeats):
            if raw:
                files = [raw / "train", raw / "test"]
            else:
                files = save_splits(load(*overrides, f"seed={seed}").splits, work)
            # Characters are for sentences: on whole reviews they take minutes.
            names = [
                n for n in LINEAR if (name != "imdb" or "char" not in n) and re.search(only, n)
            ]
            found = list(linear(names, files, peer))
            recipes = [recipe for recipe in OURS if raw and re.search(only, recipe)]
            found += [
                (r, ours(runs, r, "data=imdb", f"data.path={raw}", f"seed={seed}")) for r in recipes
            ]
            print(found, file=sys.stderr)
            for model, point in found:
                results.setdefault(model, []).append(point)
    print_table(summary(*item) for item in results.items())
    if not (small or only):
        plot(results, picture)


if __name__ == "__main__":
    typer.run(main)
