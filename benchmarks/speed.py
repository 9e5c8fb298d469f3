"""Training and prediction speed beside stock PyTorch, Keras and ONNX Runtime."""

import json
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
import typer
from measuring import ATTNSENT, PEERS, ROOT, data_overrides, load, measure, print_table, train

from lightning_attnsent import Predictor
from lightning_attnsent.data.batching import Batches, by_budget
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.inference.export import export

SUBSET = "data.split.train_rows=4000"
# Name: data, our overrides, and the stock model's cell, width, layers, directions and epochs.
# No shape uses adversarial noise, which is a second pass that the stock model does not make.
SHAPES = {
    "GRU 128, all of IMDB": ("imdb", "", "GRU 128 1 1 1"),
    "LSTM 128": ("imdb", f"encoder=lstm {SUBSET}", "LSTM 128 1 1 1"),
    "RNN 128": ("imdb", f"encoder=rnn {SUBSET}", "RNN 128 1 1 1"),
    "BiGRU 2x64": ("imdb", f"encoder=bigru {SUBSET}", "GRU 64 1 2 1"),
    "GRU 128, two layers": ("imdb", f"encoder.num_layers=2 {SUBSET}", "GRU 128 2 1 1"),
    "GRU 256": ("imdb", f"encoder.hidden_size=256 {SUBSET}", "GRU 256 1 1 1"),
    "GRU 128, Yelp sentences": (
        "yelp",
        "stopping.patience=null regularization.adversarial=0",
        "GRU 128 1 1 40",
    ),
}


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


def interleaved(contestants: dict[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    rounds = [{name: run() for name, run in contestants.items()} for _ in range(repeats)]
    print(rounds, file=sys.stderr)
    return {name: median(found[name] for found in rounds) for name in contestants}


def training(
    name: str, folder: Path | None, work: Path, keras: Path | None, repeats: int
) -> dict[str, str]:
    data, overrides, shape = SHAPES[name]
    ours = [*data_overrides(data, folder), *overrides.split(), "data.split.test_rows=200"]
    ours.append(f"trainer.max_epochs={shape.split()[-1]}")
    batches = save_batches(load(*ours), work / "batches.npz")
    contestants = {
        "ours": lambda: train(work, *ours)[1]["train/tokens_per_second"],
        "stock": lambda: (
            measure(
                sys.executable, PEERS / "stock_torch.py", "train", batches, *shape.split()
            ).result
        ),
    }
    if keras and not overrides:
        contestants["Keras"] = lambda: (
            measure(keras, PEERS / "keras_gru.py", "train", batches).result
        )
    found = interleaved(contestants, repeats)
    row = {"Training, tokens/s": name, "Ours": f"{found['ours']:,.0f}"}
    for peer in ("stock", "Keras"):
        row[peer] = (
            f"{found[peer]:,.0f} ({found['ours'] / found[peer]:.2f}x)" if peer in found else ""
        )
    return row


def prediction(folder: Path | None, work: Path, repeats: int) -> Iterator[dict[str, str]]:
    imdb, run = data_overrides("imdb", folder), work / "latest"
    train(work, *imdb, SUBSET, "trainer.max_epochs=1", "data.split.test_rows=200")
    splits = load(*imdb).splits
    texts = [splits.texts[row] for row in splits.test]
    (work / "texts.json").write_text(json.dumps(texts))

    def timed(predict: Callable[[Predictor], object]) -> float:
        predictor = Predictor.load(run)  # anew, so that it has seen none of the words
        start = time.perf_counter()
        predict(predictor)
        return time.perf_counter() - start

    contestants = {
        "`Predictor.predict`": lambda: timed(lambda predictor: predictor.predict(texts)),
        "Stock PyTorch": lambda: (
            measure(sys.executable, PEERS / "stock_torch.py", "predict", work / "texts.json").result
        ),
    }
    if find_spec("onnxruntime"):
        from onnxruntime import InferenceSession

        session = InferenceSession(export(run, work)[0])

        def onnx(predictor: Predictor) -> None:
            tokens = predictor.tokenizer.encode(texts)
            for rows in by_budget(tokens.lengths, 16_384):
                session.run(
                    ["probabilities"],
                    {"tokens": tokens.padded(rows), "lengths": tokens.lengths[rows]},
                )

        contestants["ONNX Runtime, with our tokenizer"] = lambda: timed(onnx)
    found = interleaved(contestants, repeats)
    for name, seconds in found.items():
        ratio = seconds / found["`Predictor.predict`"]
        yield {
            "Prediction": f"{len(texts):,} reviews, {name}",
            "Time": f"{seconds:.1f} s ({ratio:.2f}x)",
        }
    predictor, sentence = Predictor.load(run), "The food was not good, but the staff were lovely."
    warm = median(timeit.repeat(lambda: predictor.predict([sentence]), number=1, repeat=1000))
    yield {"Prediction": "One sentence, warm", "Time": f"{1000 * warm:.2f} ms"}
    cold = median(measure(ATTNSENT, "predict", run, sentence).seconds for _ in range(5))
    yield {"Prediction": "`attnsent predict RUN TEXT`, cold", "Time": f"{cold:.2f} s"}


def trials(folder: Path | None, work: Path, keras: Path | None) -> Iterator[dict[str, str]]:
    """The sweep stays in multirun/tutorial, where `attnsent compare` finds it."""
    tutorial = ["experiment=tutorial", "logger=none", *data_overrides("yelp", folder)]
    sweep = [
        "-m",
        "hydra/launcher=joblib",
        "seed=range(100)",
        "hydra.sweep.dir=" + tempfile.mkdtemp(prefix="tutorial-", dir="multirun"),
    ]
    ours = measure(sys.executable, ROOT / "train.py", *sweep, *tutorial).seconds
    yield {"100 tutorial trials": "`train.py -m hydra/launcher=joblib`", "Time": f"{ours:.0f} s"}
    if keras:
        batches = save_batches(load(*tutorial), work / "batches.npz")
        theirs = 100 * measure(keras, PEERS / "keras_gru.py", "trials", batches, 10).result
        yield {
            "100 tutorial trials": "Keras, 10 trials scaled",
            "Time": f"{theirs:.0f} s ({theirs / ours:.2f}x)",
        }


def main(
    parts: list[str] = typer.Argument(help="training, prediction, trials"),  # noqa: B008
    data: Path | None = None,
    peer_python: Path | None = None,
    repeats: int = 3,
    shape: str = "",
) -> None:
    """`peer_python` is an interpreter with Keras, if this one has none. `shape` filters by name."""
    keras = peer_python or (Path(sys.executable) if find_spec("keras") else None)
    Path("multirun").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if "training" in parts:
            print_table(
                training(name, data, work, keras, repeats) for name in SHAPES if shape in name
            )
        if "prediction" in parts:
            print_table(prediction(data, work, repeats))
        if "trials" in parts:
            print_table(trials(data, work, keras))


if __name__ == "__main__":
    typer.run(main)
