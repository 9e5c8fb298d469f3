"""The LightningDataModule: source, splits, tokens, batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tokenizers
import torch
from hydra.utils import instantiate
from pytorch_lightning import LightningDataModule
from safetensors import safe_open
from safetensors.numpy import save_file
from torch.utils.data import DataLoader

import lightning_attnsent.conf as conf
from lightning_attnsent import text
from lightning_attnsent.data.batching import Batch, Batches, LengthSampler
from lightning_attnsent.data.seen import Seen, keys_of
from lightning_attnsent.data.sources import Corpus, Source
from lightning_attnsent.data.splits import Hashes, Rows, Splitter
from lightning_attnsent.storage import cached, digest
from lightning_attnsent.text.tokens import Tokenizer, Tokens
from lightning_attnsent.text.vocabulary import TokenizerRecipe

_BLOCK = 5000  # unlabelled texts that are in memory at once
_NEIGHBOURS = 100  # unlabelled rows in a row, which often share a subject and so count as a group


@dataclass(frozen=True)
class Teaching:
    """What a teacher adds to the data. The unlabelled texts are rows after those of the splits."""

    probabilities: npt.NDArray[np.float32]  # (rows, classes), the targets of training
    repeats: int  # of each labelled row in an epoch
    agreement_parts: set[str]  # the parts of the splits whose labels are only the teacher's
    teacher_on_test: Rows  # its class for each test row
    teacher_megabytes: float
    teacher_speed: float  # texts a second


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
        self.is_divided = False  # into `splits`
        self.teaching: Teaching | None = None
        self.inherited = Seen()  # what a teacher or an earlier model has learned from

    def setup(self, stage: str | None = None) -> None:
        if not self.is_divided:
            self.divide(self.source.load())
        if not hasattr(self, "tokens"):
            self.tokenize()

    def divide(self, corpus: Corpus) -> None:
        self.corpus, self.splits, self.is_divided = corpus, self.split(corpus, self.seed), True
        if corpus.val is None and len(self.splits.val):
            self.splits = self.inherited.keep_in_same_parts(self.splits)

    def tokenize(self, unlabelled: Iterable[str] = ()) -> None:
        """The vocabulary comes from the training rows and from `unlabelled`, read repeatedly."""
        splits, training = self.splits, self.texts(self.splits.train)
        used = np.sort(np.concatenate([splits.train, splits.val, splits.test]))
        self.recipe = self.recipe.chosen_for([*training, *islice(unlabelled, _BLOCK)])

        def compute() -> tuple[Tokenizer, Tokens]:
            definition = self.recipe.fit(chain(training, unlabelled)).to_str()
            tokenizer = Tokenizer(definition, self.max_tokens)
            texts = [""] * len(splits.texts)  # rows outside a subset stay empty
            for i in used.tolist():
                texts[i] = splits.texts[i]
            parts = map(tokenizer.encode, chain([texts], batched(unlabelled, _BLOCK)))
            arrays = zip(*((part.ids, part.lengths, part.counts) for part in parts), strict=True)
            return tokenizer, Tokens.of(*map(np.concatenate, arrays))

        def write(path: Path) -> None:
            tokenizer, tokens = compute()
            arrays = {"ids": tokens.ids, "lengths": tokens.lengths, "counts": tokens.counts}
            save_file(arrays, path, {"tokenizer": tokenizer.definition})

        def read(path: Path) -> tuple[Tokenizer, Tokens]:
            with safe_open(path, "np") as file:
                tokens = Tokens.of(*map(file.get_tensor, ["ids", "lengths", "counts"]))
                return Tokenizer(file.metadata()["tokenizer"], self.max_tokens), tokens

        if not self.source.may_be_cached:
            self.tokenizer, self.tokens = compute()
            return
        code = [text, tokenizers.__version__]
        settings = [self.recipe, repr(self.recipe), self.max_tokens]
        rows = [splits.digest(), splits.train, used, digest(unlabelled)]
        self.tokenizer, self.tokens = cached("tokens", [code, settings, rows], write, read)

    def texts(self, rows: Rows) -> list[str]:
        return [self.splits.texts[row] for row in rows.tolist()]

    @property
    def training_rows(self) -> Rows:
        """The training rows of the splits, and the rows that a teacher has labelled."""
        return np.r_[self.splits.train, len(self.splits.texts) : len(self.tokens.lengths)]

    @property
    def targets(self) -> Rows:
        """The class of every row. That of an unlabelled row is the teacher's."""
        if self.teaching is None:
            return self.splits.targets
        unlabelled = self.teaching.probabilities[len(self.splits.texts) :]
        return np.r_[self.splits.targets, unlabelled.argmax(axis=1)]

    @property
    def groups(self) -> Hashes:
        """`splits.groups`, for every row."""
        unlabelled = np.arange(len(self.tokens.lengths) - len(self.splits.texts), dtype=np.uint64)
        return np.r_[self.splits.groups, unlabelled // _NEIGHBOURS]

    @property
    def class_rows(self) -> Rows:
        """How many training rows each class has. One that the teacher never chose counts once."""
        splits = self.splits
        return np.bincount(splits.targets[splits.train], minlength=len(splits.labels)).clip(1)

    @property
    def training_tokens(self) -> int:
        return int(self.tokens.lengths[self.training_rows].sum())

    @property
    def seen(self) -> Seen:
        """The labelled texts that a model of this data learns from."""
        if self.teaching and "train" in self.teaching.agreement_parts:
            return self.inherited
        splits = self.splits
        return self.inherited | Seen(keys_of(splits, splits.train), keys_of(splits, splits.val))

    def with_score_names(self, scores: dict[str, float]) -> dict[str, float]:
        """Where the labels are only the teacher's, accuracy is called agreement."""
        parts = tuple(self.teaching.agreement_parts if self.teaching else ())
        return {
            key.replace("accuracy", "agreement") if key.startswith(parts) else key: value
            for key, value in scores.items()
        }

    def train_dataloader(self) -> DataLoader[Batch]:
        if self.teaching is None:
            return self.loader(self.splits.train, self.seed)
        rows = np.r_[self.training_rows, self.splits.train.repeat(self.teaching.repeats - 1)]
        return self.loader(rows, self.seed, self.teaching.probabilities)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.splits.val)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.loader(self.splits.test)

    def loader(
        self, rows: Rows, seed: int | None = None, targets: npt.NDArray[np.float32] | None = None
    ) -> DataLoader[Batch]:
        sampler = LengthSampler(rows, self.tokens.lengths, self.batch_size, seed)
        if self.trainer:
            sampler.rank, sampler.ranks = self.trainer.global_rank, self.trainer.world_size
        # A batch is one NumPy gather, which is quicker than hearing from a worker process.
        return DataLoader(
            Batches(self.tokens, self.targets if targets is None else targets),
            batch_size=None,
            sampler=sampler,
            collate_fn=lambda batch: batch,  # the default would search it for arrays to convert
            pin_memory=bool(self.trainer and self.trainer.strategy.root_device.type == "cuda"),
            generator=torch.Generator(),  # leaves the global random state to the model
        )

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        """Lightning's generic version costs as much as a short batch's attention."""
        if device.type == "cpu":
            return batch
        return Batch(*(tensor.to(device, non_blocking=device.type == "cuda") for tensor in batch))
