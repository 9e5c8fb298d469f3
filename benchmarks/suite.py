"""Recipes for a user's own file beside other libraries, on every data set of a folder.

The folder holds NAME_train.csv.gz and NAME_test.csv.gz, with the columns `text` and `label`. All
models get the same validation rows. Times are CPU seconds of one thread, from raw text, without
imports. Each result is kept in a file, so a repeated command measures only what is missing.
"""

import json
import os
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import torch
import typer
from measuring import ROOT, print_table
from peers import classifiers
from peers.classifiers import Rows, Trained
from sklearn.metrics import accuracy_score, f1_score
from threadpoolctl import threadpool_limits

from lightning_attnsent import Predictor
from lightning_attnsent.data.splits import Splits
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.nn.kernels import tune_process
from lightning_attnsent.training.fit import fit, load_data
from lightning_attnsent.training.settings import factory

RECIPES = ["embedding=auto", "embedding=learned ngram_evidence=3"]
PEERS = {"TF-IDF": "sklearn", "fastText": "fasttext", "model2vec": "model2vec"}
PEERS |= {"MPNet": "transformers"}  # each with the module that it needs
TABLES = {
    "Accuracy": "{:.3f}",
    "Macro-F1": "{:.3f}",
    "Training seconds": "{:.1f}",
    "Texts a second": "{:,.0f}",
    "Megabytes": "{:.1f}",
}


def ours(overrides: list[str], work: Path) -> Trained:
    settings = compose_settings([*overrides, "trainer=cpu", "trainer.enable_progress_bar=false"])
    os.environ["ATTNSENT_CACHE"] = tempfile.mkdtemp(dir=work)
    fit(settings, load_data(settings)).model.save(path := work / "model.ckpt")
    predictor = Predictor.load(path)
    return Trained(
        lambda texts: predictor.decide(predictor.probabilities(texts)).tolist(), path.stat().st_size
    )


def parts_of(overrides: list[str]) -> dict[str, Rows]:
    settings = compose_settings(overrides)
    corpus = factory("data", settings.data.source)().load()
    splits: Splits = factory("data.split", settings.data.split)()(corpus, settings.seed)
    parts = {"train": splits.train, "val": splits.val, "test": splits.test}
    return {
        name: Rows([splits.texts[row] for row in rows], splits.targets[rows].tolist())
        for name, rows in parts.items()
    }


def measured(train: Callable[[], Trained], scored: Rows) -> dict[str, float]:
    start = time.process_time()
    model = train()
    seconds = time.process_time() - start
    model.predict(scored.texts[:200])  # warms up
    start = time.process_time()
    predicted = model.predict(scored.texts)
    speed = len(predicted) / (time.process_time() - start)
    scores = accuracy_score(scored.targets, predicted)
    figures = scores, f1_score(scored.targets, predicted, average="macro"), seconds, speed
    return dict(zip(TABLES, [*figures, model.size / 1e6], strict=True))


def print_tables(results: pd.DataFrame) -> None:
    """Means over the seeds. A model's mean over the sets is left blank if it lacks a set."""
    for title, form in TABLES.items():
        table = results.pivot_table(title, "model", "set", sort=False)
        table["Mean"] = table.mean(axis=1, skipna=False)
        cells = table.map(form.format, na_action="ignore").fillna("")
        print_table({title: str(model), **row.to_dict()} for model, row in cells.iterrows())


def main(
    folder: Path,
    model: Annotated[list[str] | None, typer.Option(help="A peer, or overrides.")] = None,
    sets: Annotated[str, typer.Option(help="A pattern for their names.")] = "",
    seeds: Annotated[int, typer.Option(help="Of our recipes. A peer gets the first.")] = 3,
    validation: Annotated[bool, typer.Option(help="Score these rows, of seeds from 100.")] = False,
    model2vec: str = "minishlab/potion-base-8M",
    output: Path = ROOT / "multirun/suite.jsonl",
) -> None:
    """Print a table for each measure. Peers that are not installed are left out."""
    if validation and (not model or set(model) & set(PEERS)):
        raise typer.BadParameter("The peers train on the validation rows. Name recipes by --model.")
    tune_process()
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    output.parent.mkdir(parents=True, exist_ok=True)
    output.touch()
    results: list[dict[str, Any]] = [*map(json.loads, output.read_text().splitlines())]
    peers: dict[str, Callable[..., Trained]] = {
        "TF-IDF": classifiers.tfidf,
        "fastText": classifiers.fast_text,
        "model2vec": partial(classifiers.model2vec, name=model2vec),
        "MPNet": classifiers.mpnet,
    }
    names = [file.name.removesuffix("_train.csv.gz") for file in folder.glob("*_train.csv.gz")]
    part, first_seed = ("val", 100) if validation else ("test", 0)
    jobs = [
        {"model": name, "set": data, "seed": first_seed + seed, "part": part}
        for seed in range(seeds)
        for name in model or [*RECIPES, *(peer for peer in PEERS if find_spec(PEERS[peer]))]
        for data in sorted(names)
        if re.search(sets, data) and not (seed and name in PEERS)
    ]
    with tempfile.TemporaryDirectory() as work, threadpool_limits(1):
        ours(["ngram_evidence=1", "trainer.max_epochs=1"], Path(work))  # loads the kernels
        for job in jobs:
            if not any(job.items() <= result.items() for result in results):
                name, files = str(job["model"]), folder.resolve() / str(job["set"])
                overrides = ["data=file", f"seed={job['seed']}", f"data.path={files}_train.csv.gz"]
                overrides += [f"data.test_path={files}_test.csv.gz"]
                overrides += ["data.split.val_fraction=0.25"] if validation else []
                parts = parts_of(overrides)
                train = partial(ours, [*overrides, *name.split()], Path(work))
                if name in PEERS:
                    train = partial(peers[name], parts["train"], parts["val"])
                if name == "model2vec":
                    classifiers.static_model(model2vec)  # not part of the training time
                results.append(job | measured(train, parts[part]))
                with output.open("a") as file:
                    print(json.dumps(results[-1]), file=file)
    print_tables(pd.DataFrame(result for result in results if result["part"] == part))


if __name__ == "__main__":
    typer.run(main)
