"""The general model beside its teacher, and updating a model beside training it anew.

probes.csv holds 208 sentences that word counting gets wrong. They are model-written and
model-labelled, and only for testing: never train on them, or choose a setting by them.
"""

import csv
import gzip
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any

import lightning_attnsent.conf as conf
import numpy as np
import typer
from measuring import PEERS, ROOT, data_overrides, print_table

from lightning_attnsent import Predictor
from lightning_attnsent.data.labelled import Labelled, read_texts
from lightning_attnsent.data.splits import encode_labels
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.nn.kernels import tune_process
from lightning_attnsent.training.fit import fit, load_data
from lightning_attnsent.training.settings import factory
from lightning_attnsent.training.teachers import CachedOutputs, open_teacher

TEACHER = conf.read("experiment/general")["teacher"]
UCI = {"imdb_sentences": "IMDB sentences", "yelp": "Yelp sentences"}
app = typer.Typer(help=__doc__)


def test_sets(data: Path | None) -> dict[str, Labelled]:
    """All rows of the two UCI sets, the probes, and each kind of probe."""
    sets = {}
    for name, title in UCI.items():
        source = compose_settings(data_overrides(name, data)).data.source
        sets[title] = factory("data", source)().load().train
    with (ROOT / "benchmarks/probes.csv").open(encoding="utf-8") as file:
        probes = list(csv.DictReader(file))
    for kind in ["", *dict.fromkeys(row["kind"] for row in probes)]:
        rows = [row for row in probes if kind in ("", row["kind"])]
        sets[kind or "All probes"] = Labelled([r["text"] for r in rows], [r["label"] for r in rows])
    return sets


def accuracies(model: str, sets: dict[str, Labelled]) -> dict[str, float]:
    """Of a run or a Hugging Face classifier."""
    outputs = CachedOutputs(teacher := open_teacher(model, "cpu"))
    return {
        title: np.mean(
            outputs.logits(rows.texts).argmax(axis=1) == encode_labels(rows.labels, teacher.labels)
        )
        for title, rows in sets.items()
    }


def trained(path: Path, *overrides: str) -> tuple[float, float]:
    """Save a model at `path`. Returns its test accuracy, and the CPU seconds of its training."""
    settings = compose_settings([*overrides, "logger=none", "trainer.enable_progress_bar=false"])
    data = load_data(settings)
    start = time.process_time()
    fitted = fit(settings, data)
    seconds = time.process_time() - start
    fitted.model.save(path)
    return fitted.outcome(data, data.splits.test).scores("")["accuracy"], seconds


@app.command()
def scores(runs: list[str], data: Path | None = None) -> None:
    """The accuracy of the teacher and of each run, on the UCI sentences and the probes."""
    sets = test_sets(data)
    print_table(
        {"Model": model} | {name: f"{a:.3f}" for name, a in accuracies(model, sets).items()}
        for model in [TEACHER, *runs]
    )


@app.command()
def amounts(
    general: Path,
    data: Path | None = None,
    smaller: str = "30000,60000,120000",
    picture: Path = ROOT / "docs/images/unlabelled-text.png",
) -> None:
    """Plot the run `general`, and the same recipe with fewer sentences."""
    from matplotlib.figure import Figure

    sets, found = test_sets(data), {}
    with tempfile.TemporaryDirectory() as scratch:
        for count in map(int, smaller.split(",")):
            recipe = ["experiment=general", *data_overrides("imdb", data)[1:]]
            trained(
                path := Path(scratch) / "model.ckpt", *recipe, f"distillation.max_texts={count}"
            )
            found[count] = accuracies(str(path), sets)
    found[conf.read("experiment/general")["distillation"]["max_texts"]] = accuracies(
        str(general), sets
    )
    titles, of_teacher = [*UCI.values(), "All probes"], accuracies(TEACHER, sets)
    print_table(
        {"Sentences": f"{count:,}"} | {title: f"{row[title]:.3f}" for title in titles}
        for count, row in found.items()
    )
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for title in titles:
        (line,) = axes.plot(list(found), [row[title] for row in found.values()], "o-", label=title)
        axes.axhline(of_teacher[title], color=line.get_color(), linestyle=":")
    axes.set(xscale="log", xlabel="unlabelled sentences", ylabel="accuracy (dotted: the teacher)")
    axes.set_xticks(list(found), [f"{count:,}" for count in found])
    axes.minorticks_off()
    axes.legend()
    figure.savefig(picture, dpi=110)


@app.command()
def speed(run: Path, onnx: Path, table: Path) -> None:
    """Texts a second, from raw text. `onnx` is the folder of peers/distilbert_onnx.py."""
    sys.path.append(str(PEERS))
    from distilbert_onnx import DistilBert

    def rate(classify: Callable[[list[str]], Any], texts: list[str]) -> float:
        start = time.perf_counter()
        classify(texts)
        return len(texts) / (time.perf_counter() - start)

    texts, student, peer = list(read_texts(table)), Predictor.load(run), DistilBert(onnx)
    ours = median(rate(student.probabilities, texts) for _ in range(7))
    theirs = max(rate(peer.probabilities, texts[start::8]) for start in range(2))
    print(f"Student {ours:,.0f}, DistilBERT {theirs:,.0f} sentences a second: {ours / theirs:.0f}x")


@app.command()
def update(train: Path, test: Path, new_rows: int = 500, seeds: int = 3) -> None:
    """Hold `new_rows` of a .csv.gz file back, train on the rest, and then add them in two ways."""
    with gzip.open(train, "rt", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as scratch:
            old, new, earlier = (Path(scratch) / n for n in ("old.csv", "new.csv", "earlier.ckpt"))
            order = np.random.default_rng(seed).permutation(len(rows))
            for path, part in ((new, order[:new_rows]), (old, order[new_rows:])):
                with path.open("w", encoding="utf-8", newline="") as out:
                    csv.writer(out).writerows([header, *(rows[i] for i in part)])
            shared = ["data=file", f"data.test_path={test}", f"seed={seed}"]
            both, updating = f"data.path=[{old},{new}]", [f"init={earlier}", "experiment=update"]
            ways = {
                "Last month's model": [f"data.path={old}"],
                "Trained anew on all rows": [both],
                "Updated on all rows": [both, *updating],
                "Updated on the new rows alone": [f"data.path={new}", *updating],
            }
            for way, overrides in ways.items():
                path = Path(scratch) / "later.ckpt" if earlier.exists() else earlier
                results.setdefault(way, []).append(trained(path, *shared, *overrides))
    print_table(
        {
            "Model": way,
            "Test accuracy": f"{mean(accuracy for accuracy, _ in runs):.4f}",
            "CPU seconds of training": f"{mean(seconds for _, seconds in runs):.1f}",
        }
        for way, runs in results.items()
    )


if __name__ == "__main__":
    tune_process()
    app()
