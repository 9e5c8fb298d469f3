"""Time and peak memory of every command on small and large generated inputs."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from measuring import ATTNSENT, ROOT, Measured, measure, print_table, train

_SHARE_OF_AN_EPOCH = 0.1
PREPARE = """
import sys, time, pathlib
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.sources import OwnFiles
start = time.perf_counter()
SentimentData(OwnFiles(pathlib.Path(sys.argv[1]))).setup()
print(time.perf_counter() - start)
"""


def generate(path: Path, rows: int, tokens: int) -> Path:
    """Reviews of about `tokens` tokens, from 300,000 made-up words with Zipf's frequencies."""
    rng = np.random.default_rng(rows)
    letters = np.array(list("etaoinshrdlucmfw"))
    words = [
        "".join(rng.choice(letters, 2 + int(0.6 * np.log(rank)))) for rank in range(1, 300_001)
    ]
    spellings = np.array(
        [*words, *(f"{w}." for w in words), *(f"{w.title()}," for w in words)], dtype=object
    )
    with path.open("w", encoding="utf-8") as file:
        file.write("text,label\n")
        for row, length in enumerate(1 + rng.gamma(2, tokens / 2.3, rows).astype(int)):
            ranks = (len(words) ** rng.random(length) ** 1.3).astype(int) - 1
            forms = (rng.random(length) < 0.15) * rng.integers(1, 3, length)
            text = " ".join(spellings[ranks + forms * len(words)])
            file.write(f'"{text} {("bad", "good")[row % 2]}",{row % 2}\n')
    return path


def line(
    command: str, size: str, measured: Measured, seconds: float | None = None
) -> dict[str, str]:
    time = f"{seconds or measured.seconds:.1f} s"
    return {
        "Command": command,
        "Input": size,
        "Time": time,
        "Peak memory": f"{measured.megabytes:,.0f} MB",
    }


def preparing(work: Path) -> Iterator[dict[str, str]]:
    for rows, tokens in [(56_000, 152), (5_600, 1520), (560_000, 152)]:
        file, size = (
            generate(work / "reviews.csv", rows, tokens),
            f"{rows:,} rows of {tokens:,} tokens",
        )
        for state in ("first time", "cached"):
            measured = measure(sys.executable, "-c", PREPARE, file, ATTNSENT_CACHE=work)
            yield line(f"Preparing data, {state}", size, measured, measured.result)
        options = "data=file", f"data.path={file}", "data.batch_size=64", "trainer.max_epochs=1"
        share = f"+trainer.limit_train_batches={_SHARE_OF_AN_EPOCH}"
        measured, metrics = train(work, *options, share, ATTNSENT_CACHE=work)
        yield line(
            f"`train`, at {metrics['train/tokens_per_second']:,.0f} tokens/s", size, measured
        )


def commands(work: Path) -> Iterator[dict[str, str]]:
    yield line("`train`", "the sample", train(work)[0])
    run = work / "latest"
    for rows in (100, 100_000, 1_000_000):
        file, size = generate(work / "short.csv", rows, 12), f"{rows:,} rows of 12 tokens"
        yield line(
            "`predict`",
            size,
            measure(ATTNSENT, "predict", run, "--input", file, "--output", work / "out.csv"),
        )
        mapping = "--label-map", "{0:negative,1:positive}"
        yield line(
            "`evaluate`", size, measure(ATTNSENT, "evaluate", run, "--input", file, *mapping)
        )
    for words in (4, 4000):
        text = "the food was great " * (words // 4)
        yield line("`explain`", f"{words:,} words", measure(ATTNSENT, "explain", run, text))
    yield line("`export`", "the sample's model", measure(ATTNSENT, "export", run, "--output", work))
    train(
        work,
        "encoder=bilstm",
        "encoder.hidden_size=256",
        "ngram_evidence=3",
        "embedding=minilm",
        "trainer.max_epochs=1",
    )
    yield line(
        "`export`", "13 million parameters", measure(ATTNSENT, "export", run, "--output", work)
    )
    yield line("`compare`", "2 runs", measure(ATTNSENT, "compare", work))
    if sweeps := sorted((ROOT / "multirun").glob("tutorial-*")):  # left by speed.py
        size = f"{len(list(sweeps[0].rglob('run.json')))} runs"
        yield line("`compare`", size, measure(ATTNSENT, "compare", sweeps[0]))


def main(parts: list[str] = typer.Argument(help="preparing, commands")) -> None:  # noqa: B008
    for part in (preparing, commands):
        if part.__name__ in parts:
            with tempfile.TemporaryDirectory() as scratch:
                print_table(part(Path(scratch)))


if __name__ == "__main__":
    typer.run(main)
