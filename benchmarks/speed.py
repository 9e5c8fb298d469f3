"""Training and prediction speed beside stock PyTorch, Keras and ONNX Runtime.

Every peer gets our allocator settings, a warm-up, our tokenizer and as many cores.
"""

import json
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import typer
from measuring import ATTNSENT, PEERS, ROOT, data_overrides, load, measure, print_table, train

from lightning_attnsent import Predictor
from lightning_attnsent.data.batching import Batches
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.inference.export import export

MALLOC = {"MALLOC_MMAP_THRESHOLD_": 32 << 20, "MALLOC_TRIM_THRESHOLD_": 512 << 20}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
# Each program defines `predict`, which is warmed up and then timed in a process of its own.
PREDICTING = """
import json, pathlib, sys, time
from lightning_attnsent import Predictor
run, work = sys.argv[1], pathlib.Path(sys.argv[2])
{}
texts = json.loads((work / "texts.json").read_bytes())
predict(texts[:64])
start = time.perf_counter()
predict(texts)
print(time.perf_counter() - start)
"""
ONNX = """
from onnxruntime import InferenceSession
from lightning_attnsent.data.batching import by_budget
session, tokenizer = InferenceSession(work / "onnx/model.onnx"), Predictor.load(run).tokenizer
def predict(texts):
    tokens = tokenizer.encode(texts)
    for rows in by_budget(tokens.lengths, 16_384):
        inputs = {"tokens": tokens.padded(rows), "lengths": tokens.lengths[rows]}
        session.run(["probabilities"], inputs)
"""
Contestants = dict[str, Callable[[], float]]


class Shape(NamedTuple):
    """No shape uses adversarial noise, which is a second pass that the peers do not make."""

    name: str
    overrides: str = ""
    stock: str = "GRU 128 1 1"  # cell, width, layers and directions
    sentences: bool = False
    avx2: bool = False


REFERENCE = [
    Shape("Sentences", "experiment=tutorial", sentences=True),
    Shape("Whole reviews"),
    Shape("Whole reviews, AVX2", avx2=True),
]
OTHERS = [
    Shape("LSTM 128", "encoder=lstm", "LSTM 128 1 1"),
    Shape("RNN 128", "encoder=rnn", "RNN 128 1 1"),
    Shape("BiGRU 2x64", "encoder=bigru", "GRU 64 1 2"),
    Shape("GRU 128, two layers", "encoder.num_layers=2", "GRU 128 2 1"),
    Shape("GRU 256", "encoder.hidden_size=256", "GRU 256 1 1"),
    Shape("BiGRU 2x64, sentences", "experiment=tutorial encoder=bigru", "GRU 64 1 2", True),
]


def save_batches(data: SentimentData, path: Path) -> Path:
    """The training rows for a peer: exactly sorted by length, in a random order of batches."""
    rows = data.splits.train[data.tokens.lengths[data.splits.train].argsort()]
    groups = np.array_split(rows, -(-len(rows) // data.batch_size))
    arrays = {"batches": np.array(len(groups)), "vocabulary": np.array(data.tokenizer.size)}
    for i, group in zip(np.random.default_rng(0).permutation(len(groups)), groups, strict=True):
        batch = Batches(data.tokens, data.splits.targets)[group]
        arrays |= {f"{name}{i}": value.numpy() for name, value in batch._asdict().items()}
    np.savez(path, allow_pickle=False, **arrays)
    return path


def result(*command: object, **environment: object) -> float:
    return measure(*command, **environment).result


def interleaved(contestants: Contestants, repeats: int) -> dict[str, float]:
    rounds = [{name: run() for name, run in contestants.items()} for _ in range(repeats)]
    print(rounds, file=sys.stderr)
    return {name: median(found[name] for found in rounds) for name in contestants}


@dataclass
class Benchmark:
    data: Path | None
    work: Path
    keras: Path | None
    repeats: int  # of ours and stock PyTorch
    side_repeats: int  # of the other peers
    reviews: int

    def imdb(self) -> list[str]:
        rows = f"data.split.train_rows={self.reviews}", "data.split.test_rows=200"
        return [*data_overrides("imdb", self.data), *rows, "trainer.max_epochs=1"]

    def training(self, shape: Shape) -> dict[str, str]:
        data = data_overrides("yelp", self.data) if shape.sentences else self.imdb()
        overrides, environment = [*data, *shape.overrides.split()], AVX2 if shape.avx2 else {}
        batches = save_batches(load(*overrides), self.work / "batches.npz")
        epochs = 40 if shape.sentences else 1

        def ours(*more: str) -> float:
            return train(self.work, *overrides, *more, **environment)[1]["train/tokens_per_second"]

        stock = sys.executable, PEERS / "stock_torch.py", "train", batches, *shape.stock.split()
        main: Contestants = {
            "Ours": ours,
            "Stock PyTorch": partial(result, *stock, epochs, **environment),
        }
        side: Contestants = {}
        if shape in REFERENCE and not shape.avx2:
            side["`fast_kernels=false`"] = partial(ours, "fast_kernels=false")
            if self.keras:
                keras = self.keras, PEERS / "keras_gru.py", "train", batches, epochs
                side["Keras"] = partial(result, *keras, **MALLOC)
        found = interleaved(main, self.repeats)
        found |= interleaved(side, self.side_repeats) if self.side_repeats else {}
        row = {"Training, tokens/s": shape.name, "Ours": f"{found['Ours']:,.0f}"}
        for peer in ("Stock PyTorch", "`fast_kernels=false`", "Keras"):
            speed = found.get(peer)
            row[peer] = f"{speed:,.0f} ({found['Ours'] / speed:.2f}x)" if speed else ""
        return row

    def prediction(self, count: int) -> Iterator[dict[str, str]]:
        run, file = self.work / "latest", self.work / "texts.json"
        train(self.work, *self.imdb())
        splits = load(*data_overrides("imdb", self.data)).splits
        rows = np.random.default_rng(0).permutation(splits.test)[:count]
        file.write_text(json.dumps([splits.texts[row] for row in rows]))

        def program(setup: str, **environment: object) -> Callable[[], float]:
            command = sys.executable, "-c", PREDICTING.format(setup), run, self.work
            return partial(result, *command, **environment)

        stock = sys.executable, PEERS / "stock_torch.py", "predict", run, file
        main: Contestants = {
            "`Predictor.predict`": program("predict = Predictor.load(run).predict"),
            "Stock PyTorch": partial(result, *stock),
        }
        side = {
            "`fast=False`": program("predict = Predictor.load(run, fast=False).predict", **MALLOC)
        }
        if find_spec("onnxruntime"):
            export(run, self.work / "onnx")
            side["ONNX Runtime"] = program(ONNX, **MALLOC)
        found = interleaved(main, self.repeats)
        found |= interleaved(side, self.side_repeats) if self.side_repeats else {}
        for name, seconds in found.items():
            ratio = seconds / found["`Predictor.predict`"]
            yield {
                "Prediction": f"{len(rows):,} reviews, {name}",
                "Time": f"{seconds:.2f} s ({ratio:.2f}x)",
            }
        predictor, text = Predictor.load(run), "The food was not good, but the staff were lovely."
        warm = median(timeit.repeat(lambda: predictor.predict([text]), number=1, repeat=1000))
        yield {"Prediction": "One sentence, warm", "Time": f"{1000 * warm:.2f} ms"}
        cold = median(measure(ATTNSENT, "predict", run, text).seconds for _ in range(self.repeats))
        yield {"Prediction": "`attnsent predict RUN TEXT`, cold", "Time": f"{cold:.2f} s"}

    def trials(self, count: int) -> Iterator[dict[str, str]]:
        """Both sides run a process on each core, and are timed from start to end."""
        tutorial = ["experiment=tutorial", "logger=none", *data_overrides("yelp", self.data)]
        sweep = ["-m", "hydra/launcher=joblib", f"seed=range({count})"]
        folder = f"hydra.sweep.dir={self.work / 'trials'}"
        ours = measure(sys.executable, ROOT / "train.py", *sweep, folder, *tutorial).seconds
        title = f"{count} tutorial trials"
        yield {title: "`train.py -m hydra/launcher=joblib`", "Time": f"{ours:.0f} s"}
        if self.keras:
            batches = save_batches(load(*tutorial), self.work / "batches.npz")
            keras = partial(
                measure, self.keras, PEERS / "keras_gru.py", "trials", batches,
                TF_NUM_INTRAOP_THREADS=1, TF_NUM_INTEROP_THREADS=1, OMP_NUM_THREADS=1, **MALLOC,
            )  # fmt: skip
            cores, start = len(os.sched_getaffinity(0)), time.perf_counter()
            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(keras, [len(range(i, count, cores)) for i in range(cores)]))
            theirs = time.perf_counter() - start
            yield {title: "Keras", "Time": f"{theirs:.0f} s ({theirs / ours:.2f}x)"}


def main(
    parts: list[str] = typer.Argument(help="training, shapes, prediction, trials"),  # noqa: B008
    data: Path | None = typer.Option(None, help="A folder with uci/ and aclImdb.tar.gz."),  # noqa: B008
    peer_python: Path | None = typer.Option(None, help="An interpreter that has Keras."),  # noqa: B008
    repeats: int = typer.Option(3, help="Interleaved runs of ours and stock PyTorch."),
    side_repeats: int = typer.Option(1, help="Runs of the other peers."),
    shape: str = typer.Option("", help="Train only the shape of this name."),
    reviews: int = typer.Option(25_000, help="IMDB reviews to train on."),
    texts: int = typer.Option(25_000, help="IMDB reviews to predict."),
    trials: int = 20,
) -> None:
    keras = peer_python or (Path(sys.executable) if find_spec("keras") else None)
    shapes = (REFERENCE if "training" in parts else []) + (OTHERS if "shapes" in parts else [])
    with tempfile.TemporaryDirectory() as work:
        benchmark = Benchmark(data, Path(work), keras, repeats, side_repeats, reviews)
        print_table(benchmark.training(s) for s in shapes if shape in ("", s.name))
        if "prediction" in parts:
            print_table(benchmark.prediction(texts))
        if "trials" in parts:
            print_table(benchmark.trials(trials))


if __name__ == "__main__":
    typer.run(main)
