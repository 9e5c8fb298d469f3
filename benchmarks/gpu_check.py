"""Checks training and prediction on a CUDA GPU, and prints a report to paste. Needs no network.

make gpu-check, or on the CPU: python benchmarks/gpu_check.py --device cpu
"""

import argparse
import csv
import io
import itertools
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from omegaconf import open_dict
from peers.packed_cudnn import tokens_per_second

from lightning_attnsent import Predictor
from lightning_attnsent.data.sources import InMemory
from lightning_attnsent.inference.results import Method
from lightning_attnsent.integrations import app
from lightning_attnsent.integrations.composing import compose_config, compose_settings
from lightning_attnsent.training.devices import cuda_problem
from lightning_attnsent.training.fit import fit, load_data
from lightning_attnsent.training.teachers import open_teacher

ROOT = Path(__file__).parents[1]
ENCODERS = sorted(path.stem for path in ROOT.glob("conf/encoder/*.yaml"))
ATTENTIONS = sorted(path.stem for path in ROOT.glob("conf/attention/*.yaml"))
PRECISIONS = ("32-true", "16-mixed", "bf16-mixed")
SAMPLE = ROOT / "data/sample.csv"
with SAMPLE.open(encoding="utf-8") as sample:
    ROWS = list(csv.reader(sample))[1:]
TEXTS = [text for text, _ in ROWS[:40]] + ["", "zzz", " ".join(text for text, _ in ROWS[:30])]
QUIET = ["logger=none", "trainer.enable_progress_bar=false", "stopping.patience=null"]
TOLERANCE = 5e-3  # of a probability: on newer GPUs, cuDNN's float32 has only 10 bits of mantissa


def require_close(what: str, one: ArrayLike, other: ArrayLike, limit: float = TOLERANCE) -> str:
    gap = np.abs(np.subtract(one, other)).max()
    if not gap <= limit:  # NaN fails too
        raise AssertionError(f"{what} differ by {gap:.1e}, and the limit is {limit:.0e}")
    return f"{what} {gap:.0e}"


def training_losses(run: Path) -> list[float]:
    history = torch.load(run / "checkpoints/last.ckpt", "cpu")["callbacks"]["History"]
    return [epoch["train/loss"] for epoch in history["rows"]]


@dataclass
class Checks:
    """Each check raises if it fails, and otherwise returns what it measured."""

    device: str
    folder: Path

    def train(self, *overrides: str, on: str = "") -> Path:
        """What `python train.py OVERRIDES` does. Returns the run's folder."""
        trainer = "trainer=cpu" if (on or self.device) == "cpu" else "trainer=gpu"
        resumes = any(override.startswith("resume=") for override in overrides)
        short = [] if resumes else [*QUIET, "trainer.max_epochs=5", "report.faithfulness_rows=4"]
        if self.device == "cpu" and not on:  # in a GPU's place, the CPU runs stock PyTorch
            short += ["fast_kernels=false"]
        config = compose_config([trainer, *short, *overrides], with_hydra=True)
        config.hydra.runtime.output_dir = tempfile.mkdtemp(dir=self.folder)
        with open_dict(config):
            hydra = config.pop("hydra")
        app.train(config, hydra)
        return Path(config.resume or hydra.runtime.output_dir)

    def load(self, run: Path) -> Predictor:
        return Predictor.load(run, self.device, fast=self.device != "cpu")

    def training(self, *overrides: str, on: str = "") -> str:
        """The model learns, and its checkpoint predicts alike on both devices and in any batch."""
        run = self.train(*overrides, on=on)
        first, *_, last = training_losses(run)
        if not last < first - 0.01:
            raise AssertionError(f"the training loss went from {first:.3f} to {last:.3f}")
        on_cpu, on_device = Predictor.load(run), self.load(run)
        together = on_device.probabilities(TEXTS)
        alone = np.concatenate([on_device.probabilities([text]) for text in TEXTS])
        parity = require_close("devices", together, on_cpu.probabilities(TEXTS))
        return f"loss {last:.2f}, {parity}, {require_close('batches', together, alone)}"

    def resuming(self) -> str:
        """Two epochs and three more equal five. Then the run moves to the CPU, and back."""
        exact = "trainer.precision=32-true"
        whole, parts = self.train(exact), self.train(exact, "trainer.max_epochs=2")
        self.train(f"resume={parts}", "trainer.max_epochs=5", exact)
        found = [Predictor.load(run).probabilities(TEXTS) for run in (whole, parts)]
        moved = self.train("trainer.max_epochs=1")
        for epochs, device in [(2, "cpu"), (3, self.device)]:
            self.train(f"resume={moved}", f"trainer.max_epochs={epochs}", on=device)
        if len(training_losses(moved)) != 3:
            raise AssertionError("the moved run did not train for three epochs")
        return require_close("runs", found[0], found[1], limit=0.05)  # CUDA's sums vary

    def explanations(self) -> str:
        run, gaps = self.train("encoder=bigru"), []
        for method in Method:
            weights = [
                [word.weight for e in p.explain_all(TEXTS[-8:], method) for word in e.words]
                for p in (Predictor.load(run), self.load(run))
            ]
            gaps.append(require_close(method.value, weights[0], weights[1], limit=0.2))  # log-odds
        return ", ".join(gaps)

    def student(self) -> str:
        files = f"teacher={self.train()}", f"data.unlabelled_path={SAMPLE}"
        return self.training(*files, "embedding=learned", "data.batch_size=32")

    def transformer(self) -> str:
        """A tiny BERT with random weights, as a teacher, as a token table and as the embedding."""
        if not find_spec("transformers"):
            return "SKIPPED, as it needs the extra 'contextual'"
        import transformers

        transformers.logging.disable_progress_bar()
        torch.manual_seed(0)
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        words += sorted({word for text, _ in ROWS for word in re.findall(r"\w+", text.lower())})
        bert, vocabulary = self.folder / "bert", {word: i for i, word in enumerate(words)}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(bert)
        sizes = {"hidden_size": 96, "intermediate_size": 96, "num_hidden_layers": 1}
        config = transformers.BertConfig.from_dict(sizes | {"vocab_size": len(words)})
        transformers.BertForSequenceClassification(config).save_pretrained(bert)
        logits = [open_teacher(str(bert), on).logits(TEXTS) for on in ("cpu", self.device)]
        found = [require_close("the teacher's logits", logits[0], logits[1])]
        for kind in ("minilm", "contextual"):
            found += [self.training(f"embedding={kind}", f"embedding.name={bert}")]
        return "; ".join(found)

    def speed(self, sentences: int) -> str:
        """The reference model on texts of so many `sentences`, without the first epoch."""
        random = np.random.default_rng(0)
        counts = random.integers(1, 2 * sentences, 4000 if self.device == "cuda" else 100)
        texts = [" ".join(ROWS[i][0] for i in random.integers(len(ROWS), size=n)) for n in counts]
        recipe = ["experiment=tutorial", "trainer.max_epochs=4", *QUIET]
        settings = compose_settings([*recipe, f"trainer.accelerator={self.device}"])
        data = load_data(settings, InMemory(texts, (np.arange(len(texts)) % 2).tolist()))
        ours = np.median(
            [row["train/tokens_per_second"] for row in fit(settings, data).history[1:]]
        )
        batches, size = list(data.train_dataloader()), data.tokenizer.size
        peer = max(tokens_per_second(batches, size, self.device, half) for half in (False, True))
        return f"{ours:,.0f} tokens/s, packed loop {peer:,.0f}: {ours / peer:.1f}x (the aim is 2x)"

    def all(self) -> Iterator[tuple[str, Callable[[], str]]]:
        headline = ("model=gru_bahdanau", "logger=wandb", "trainer.enable_progress_bar=true")
        yield "the default run", partial(self.training, *headline)
        yield "a checkpoint from the CPU", partial(self.training, on="cpu")
        extras = ("ngram_evidence=2", "regularization.word_dropout=0.1", "encoder.num_layers=2")
        yield " ".join(extras), partial(self.training, *extras)
        yield "resuming", self.resuming
        yield "explanations", self.explanations
        yield "a student of one of our runs", self.student
        yield "a transformer", self.transformer
        yield "speed on sentences", partial(self.speed, 1)
        yield "speed on long texts", partial(self.speed, 25)
        weak_noise = "regularization.adversarial=0.05"  # with more, a plain RNN barely learns
        for precision, encoder, attention in itertools.product(PRECISIONS, ENCODERS, ATTENTIONS):
            model = f"encoder={encoder}", f"attention={attention}", f"trainer.precision={precision}"
            yield " ".join(model), partial(self.training, *model, weak_noise)


def report(checks: Iterator[tuple[str, Callable[[], str]]]) -> int:
    """Print a line for each check. Returns how many failed."""
    start, failures = time.perf_counter(), 0
    for name, check in checks:
        try:
            with redirect_stdout(io.StringIO()):
                measured = check()
            print(f"ok      {name}: {measured}", flush=True)
        except Exception:
            failures += 1
            print(f"FAILED  {name}\n{traceback.format_exc(limit=-3)}", flush=True)
    print(f"{failures} failed, in {time.perf_counter() - start:.0f} s.")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    if device == "cuda" and (problem := cuda_problem()):
        sys.exit(f"Nothing was checked. {problem}")
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ATTNSENT_CACHE=folder, WANDB_MODE="offline", HF_HUB_OFFLINE="1")
        sys.exit(report(Checks(device, Path(folder)).all()) > 0)


if __name__ == "__main__":
    main()
