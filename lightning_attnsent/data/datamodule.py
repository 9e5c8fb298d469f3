"""The LightningDataModule: source, splits, tokens, batches."""

from pathlib import Path

import numpy as np
import tokenizers
import torch
from hydra.utils import instantiate
from pytorch_lightning import LightningDataModule
from safetensors import safe_open
from safetensors.numpy import save_file
from torch.utils.data import DataLoader

from lightning_attnsent import conf, text
from lightning_attnsent.data.batching import Batch, Batches, LengthSampler
from lightning_attnsent.data.sources import Source
from lightning_attnsent.data.splits import Rows, Splitter
from lightning_attnsent.storage import cached
from lightning_attnsent.text.tokens import Tokenizer, Tokens
from lightning_attnsent.text.vocabulary import TokenizerRecipe


class SentimentData(LightningDataModule):
    """Call `setup()` before building a network, which needs `tokenizer` and `splits.labels`.

    An argument that is left out has its value in `conf/`.
    """

    def __init__(
        self,
        source: Source,
        tokenizer: TokenizerRecipe | None = None,
        split: Splitter | None = None,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        defaults = conf.read("config")
        self.source = source
        self.recipe = tokenizer or instantiate(conf.read("tokenizer/words"))
        self.split = split or instantiate(defaults["data"]["split"])
        self.batch_size = batch_size or defaults["data"]["batch_size"]
        self.max_tokens = max_tokens or defaults["data"]["max_tokens"]
        self.seed = defaults["seed"] if seed is None else seed

    def setup(self, stage: str | None = None) -> None:
        if hasattr(self, "tokens"):
            return
        self.corpus = self.source.load()
        self.splits = splits = self.split(self.corpus, self.seed)
        used = np.sort(np.concatenate([splits.train, splits.val, splits.test]))
        training_texts = [splits.texts[i] for i in splits.train]
        self.recipe = self.recipe.chosen_for(training_texts)

        def tokenize(path: Path) -> None:
            definition = self.recipe.fit(training_texts).to_str()
            texts = [""] * len(splits.texts)  # rows outside a subset stay empty
            for i in used.tolist():
                texts[i] = splits.texts[i]
            tokens = Tokenizer(definition, self.max_tokens).encode(texts)
            arrays = {"ids": tokens.ids, "lengths": tokens.lengths, "counts": tokens.counts}
            save_file(arrays, path, {"tokenizer": definition})

        def read(path: Path) -> tuple[Tokenizer, Tokens]:
            with safe_open(path, "np") as file:
                tokens = Tokens.of(*map(file.get_tensor, ["ids", "lengths", "counts"]))
                return Tokenizer(file.metadata()["tokenizer"], self.max_tokens), tokens

        code = [text, tokenizers.__version__]
        settings = [self.recipe, repr(self.recipe), self.max_tokens]
        rows = [splits.digest(), splits.train, used]
        self.tokenizer, self.tokens = cached("tokens", [code, settings, rows], tokenize, read)

    @property
    def class_rows(self) -> Rows:
        """How many training rows each class has."""
        return np.bincount(self.splits.targets[self.splits.train])

    @property
    def training_tokens(self) -> int:
        return int(self.tokens.lengths[self.splits.train].sum())

    def train_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.splits.train, self.seed)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.splits.val)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.splits.test)

    def loader(self, rows: Rows, seed: int | None = None) -> DataLoader[Batch]:
        sampler = LengthSampler(rows, self.tokens.lengths, self.batch_size, seed)
        if self.trainer:
            sampler.rank, sampler.ranks = self.trainer.global_rank, self.trainer.world_size
        # A batch is one NumPy gather, which is quicker than hearing from a worker process.
        return DataLoader(
            Batches(self.tokens, self.splits.targets),
            batch_size=None,
            sampler=sampler,
            pin_memory=bool(self.trainer and self.trainer.strategy.root_device.type == "cuda"),
            generator=torch.Generator(),  # leaves the global random state to the model
        )

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        """Lightning's generic version costs as much as a short batch's attention."""
        return Batch(*(tensor.to(device, non_blocking=device.type == "cuda") for tensor in batch))

    def describe(self) -> list[str]:
        """What was read, in sentences. Every row is accounted for."""
        splits, corpus = self.splits, self.corpus
        parts = {
            "": corpus.train,
            " of the validation file": corpus.val,
            " of the test file": corpus.test,
        }
        used = np.concatenate([splits.train, splits.val, splits.test])
        counts = self.tokens.counts[used]
        shares = self.class_rows / self.class_rows.sum()
        lines = [
            *dict.fromkeys(note for part in parts.values() if part for note in part.notes),
            *splits.notes,
            f"Rows: {len(splits.train):,} training, {len(splits.val):,} validation, "
            f"{len(splits.test):,} test.",
            "Classes of the training rows: "
            + ", ".join(f"{name} {s:.1%}" for name, s in zip(splits.labels, shares, strict=True))
            + ".",
            f"Tokens in a text: median {np.median(counts):.0f}, longest {counts.max():,}. "
            f"Vocabulary: {self.tokenizer.size:,}.",
        ]
        findings = {
            "Left out by data.split.train_rows or test_rows": len(splits.texts) - len(used),
            "Rows that repeat a text (kept on one side of a generated split)": splits.duplicates,
            "Test rows whose text is also in the training part": splits.overlap,
            f"Texts cut at data.max_tokens={self.max_tokens}": (counts > self.max_tokens).sum(),
        }
        for where, part in parts.items():
            findings |= {
                f"Skipped rows{where}, {why}": n
                for why, n in (part.skipped.items() if part else [])
            }
        return lines + [f"{what}: {rows:,}." for what, rows in findings.items() if rows]
