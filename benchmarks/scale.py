"""Time and peak memory of every command, the estimator and the server, on generated inputs."""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import serving
import typer
from measuring import ATTNSENT, Measured, measure, print_table, train

MODELS = {"Own-data default": [], "Reference model": ["embedding=learned", "model=gru_bahdanau"]}
PREPARE = """
import sys, time, pathlib
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.sources import OwnFiles
start = time.perf_counter()
SentimentData(OwnFiles(pathlib.Path(sys.argv[1]))).setup()
print(time.perf_counter() - start)
"""
ESTIMATE = """
import csv, sys
from lightning_attnsent import SentimentClassifier
texts, labels = zip(*list(csv.reader(open(sys.argv[1], encoding="utf-8")))[1:])
SentimentClassifier(sys.argv[2:]).fit(texts, labels).predict(texts)
"""


def generate(path: Path, rows: int, tokens: int) -> Path:
    """Reviews of about `tokens` tokens. Their 300,000 words have Zipf's frequencies: first the
    bundled sample's, so that the texts count as English, and then made-up ones."""
    rng = np.random.default_rng(rows)
    english = Counter(re.findall("[a-z]+", " ".join(serving.SENTENCES).lower()))
    words = [word for word, _ in english.most_common()]
    letters = rng.choice(list("etaoinshrdlucmfw"), (300_000 - len(words), 5))
    words += map("".join, letters.tolist())
    spellings = np.array(
        [*words, *(f"{w}." for w in words), *(f"{w.title()}," for w in words)], dtype=object
    )
    with path.open("w", encoding="utf-8") as file:
        file.write("text,label\n")
        for row, length in enumerate(1 + rng.gamma(2, tokens / 2.3, rows).astype(int)):
            ranks = (len(words) ** rng.random(length) ** 4).astype(int) - 1
            forms = (rng.random(length) < 0.15) * rng.integers(1, 3, length)
            text = " ".join(spellings[ranks + forms * len(words)])
            file.write(f'"{text} {("bad", "good")[row % 2]}",{row % 2}\n')
    return path


def cell(measured: Measured, seconds: float | None = None) -> str:
    return f"{seconds or measured.seconds:.1f} s, {measured.megabytes:,.0f} MB"


def preparing(work: Path, sizes: list[tuple[int, int]]) -> Iterator[dict[str, str]]:
    """Reading, splitting and tokenizing, without the start of Python."""
    for rows, tokens in sizes:
        file = generate(work / "reviews.csv", rows, tokens)
        row = {"Preparing data": f"{rows:,} rows of {tokens:,} tokens"}
        for state in ("First time", "Cached"):
            measured = measure(sys.executable, "-c", PREPARE, file, ATTNSENT_CACHE=work)
            row[state] = cell(measured, measured.result)
        yield row


def commands(work: Path, file: Path, overrides: list[str], first: bool) -> dict[str, str]:
    """Those whose work does not depend on the file are run for the `first` one only."""
    overrides, run = [*overrides, "trainer.max_epochs=1"], work / "latest"
    reading = run, "--input", file
    writing = *reading, "--output", work / "out.csv"
    found = {
        "`train`, one epoch": train(work, "data=file", f"data.path={file}", *overrides)[0],
        "Estimator, one epoch and `predict`": measure(
            sys.executable, "-c", ESTIMATE, file, *overrides
        ),
        "`audit`, one epoch": measure(ATTNSENT, "audit", *writing[1:], *overrides),
        "`predict`": measure(ATTNSENT, "predict", *writing),
        "`evaluate`": measure(ATTNSENT, "evaluate", *reading),
        "`summarize`": measure(ATTNSENT, "summarize", *reading),
        "`explain --input`": measure(ATTNSENT, "explain", *writing),
    }
    if first:
        for words in (4, 4000):
            text = "the food was great " * (words // 4)
            found[f"`explain`, {words:,} words"] = measure(ATTNSENT, "explain", run, text)
        found["`export`"] = measure(ATTNSENT, "export", run, "--output", work / "onnx")
        found["`compare`"] = measure(ATTNSENT, "compare", work)
    cells = {name: cell(measured) for name, measured in found.items()}
    print(cells, file=sys.stderr)
    if first and shutil.which("wrk"):
        (load,) = serving.speed(run, None, workers=1, seconds=3)
        cells["`serve`, one sentence a request"] = f"{load['Requests a second']} a second"
    return cells


def main(
    parts: list[str] = typer.Argument(help="preparing, commands"),  # noqa: B008
    size: list[str] = typer.Option([], help="ROWSxTOKENS, as in 1000x12. May be repeated."),  # noqa: B008
    model: str = typer.Option("", help="Only the model whose name starts with this."),
) -> None:
    def sizes(*defaults: str) -> list[tuple[int, int]]:
        return [(int(r), int(t)) for r, t in (text.split("x") for text in size or defaults)]

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if "preparing" in parts:
            print_table(preparing(work, sizes("56000x152", "5600x1520", "560000x152")))
        if "commands" in parts:
            columns = {}
            for number, (rows, tokens) in enumerate(sizes("1000x12", "20000x50")):
                file = generate(work / "reviews.csv", rows, tokens)
                for name in (name for name in MODELS if name.startswith(model)):
                    title = f"{name}, {rows:,} rows of {tokens:,} tokens"
                    columns[title] = commands(work, file, MODELS[name], first=not number)
            print_table(
                {"Command": name} | {title: cells.get(name, "") for title, cells in columns.items()}
                for name in next(iter(columns.values()))
            )


if __name__ == "__main__":
    typer.run(main)
