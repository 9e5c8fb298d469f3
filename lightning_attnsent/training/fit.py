"""From settings and data to a trained model: the one path of the command line and of Python."""

import copy
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from lightning_attnsent import nn, training
from lightning_attnsent.checkpoint import Model, ModelCard, load_model
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.description import describe
from lightning_attnsent.data.seen import Seen
from lightning_attnsent.data.sources import Source
from lightning_attnsent.data.splits import Rows, sample
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.running import probabilities_of
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.storage import cached
from lightning_attnsent.text.vocabulary import Stored
from lightning_attnsent.training import fine_tuning
from lightning_attnsent.training.averaging import WeightAveraging
from lightning_attnsent.training.building import build_module
from lightning_attnsent.training.checkpointing import CheckpointFiles, KeepBest
from lightning_attnsent.training.distillation import label_with_teacher
from lightning_attnsent.training.embeddings import detach_cache
from lightning_attnsent.training.hardware import build_trainer, choose_accelerator
from lightning_attnsent.training.history import History, best_row
from lightning_attnsent.training.progress import ProgressBar
from lightning_attnsent.training.settings import Settings, factory
from lightning_attnsent.training.teachers import RunTeacher, Teacher, open_teacher

log = logging.getLogger(__name__)

_STORED_VALIDATION_ROWS = 2000
_NEEDLESS_WARNINGS = (
    ".*does not have many workers.*",  # a batch is one NumPy gather
    ".*is smaller than the logging interval.*",  # every epoch is logged anyway
    ".*sync_dist=True.*",  # the scores are already those of all ranks
    ".*LeafSpec.*",  # between Lightning and torch
    ".*`broadcast_buffers` is deprecated.*",  # older releases of torch lack its successor
    ".*GPU available but not used.*",
)


class Fitted(NamedTuple):
    model: Model  # on the CPU, with the weights that did best on the validation rows
    history: list[dict[str, float]]  # a row of scores for each epoch

    def outcome(self, data: SentimentData, rows: Rows) -> Outcome:
        """What the model says about these rows."""
        network, splits = self.model.network, data.splits
        probabilities = probabilities_of(network, data.tokens[rows])
        predicted = network.decide(torch.from_numpy(probabilities)).numpy()
        return Outcome(probabilities, predicted, splits.targets[rows], splits.labels)


def load_data(
    settings: Settings, source: Source | None = None, resumed: ModelCard | None = None
) -> SentimentData:
    """The rows of `source`, or of the settings' own, split and tokenized.

    A `resumed` model keeps the tokenizer that it began with, and so does one that starts from
    `init`. A `teacher` reads the unlabelled texts here.
    """
    earlier = load_model(settings.init, settings.allow).card if settings.init else None
    card = resumed or earlier
    data = SentimentData(
        source or factory("data", settings.data.source)(),
        Stored(card.tokenizer) if card else factory("tokenizer", settings.tokenizer)(),
        factory("data.split", settings.data.split)(),
        settings.data.batch_size,
        settings.data.max_tokens,
        settings.seed,
    )
    if earlier:
        data.inherited = Seen.unpack(earlier.facts.seen)
    if not settings.teacher or (settings.distillation.use_labels and data.source.has_labels):
        data.divide(data.source.load())
    if settings.teacher:
        label_with_teacher(data, settings.distillation, partial(_find_teacher, settings, data))
    elif data.source.unlabelled_path:
        log.warning("data.unlabelled_path is not read, as there is no teacher=.")
    data.setup()
    if earlier:
        data.corpus.caveats += fine_tuning.leak_caveats(earlier, data.splits)
    for line in describe(data):
        log.info(line)
    return data


def _find_teacher(settings: Settings, data: SentimentData) -> Teacher:
    """A teacher that is trained first is kept in the cache, so that its outputs stay valid."""
    name, device = str(settings.teacher), choose_accelerator(settings.trainer.accelerator)
    if (changes := settings.distillation.trained_first.get(name)) is None:
        return open_teacher(name, device, settings.allow)
    if not data.is_divided:
        raise UserError(
            f"teacher={name} is trained on labelled rows, and there are none. Add data.path=FILE, "
            "or name a run or a Hugging Face classifier as the teacher."
        )
    own = settings.of_teacher(changes)

    def train(path: Path) -> None:
        log.info(f"Training the teacher ({name}) on {len(data.splits.train):,} rows.")
        rows = copy.copy(data)
        rows.recipe = rows.recipe if own.init else factory("tokenizer", own.tokenizer)()
        rows.batch_size = own.data.batch_size
        rows.tokenize()
        fit(own, rows).model.save(path)

    splits = data.splits
    files = [Path(path) for path in (own.embedding.get("name"), own.init) if path]
    recipe = own.model_dump(exclude={"logger", "report", "distillation"})
    del recipe["trainer"]["enable_progress_bar"]
    allow = [*settings.allow, own.encoder["_target_"], own.attention["_target_"]]
    key = [recipe, files, splits.digest(), splits.train, splits.val, training, nn]
    return cached("teachers", key, train, lambda path: RunTeacher(path, device, allow))


def fit(
    settings: Settings,
    data: SentimentData,
    callbacks: Sequence[Callback] = (),
    logger: Logger | None = None,
    files: CheckpointFiles | None = None,
) -> Fitted:
    """Train a model. With `files`, save each epoch there, and continue from what they hold."""
    resumed = files.resumable_card(settings.trainer.max_epochs) if files else None
    history = History()
    best = KeepBest(history, settings.stopping, files)
    with _as_a_library():
        torch.manual_seed(settings.seed)
        module = build_module(settings, data, resumed)
        options: dict[str, Any] = {"limit_val_batches": None if len(data.splits.val) else 0}
        trainer = build_trainer(
            **options | dict(settings.trainer),
            callbacks=[
                SeedEachEpoch(settings.seed),
                *([WeightAveraging(settings.averaging)] if settings.averaging else []),
                history,
                *callbacks,
                *(factory(f"callbacks.{key}", node)() for key, node in settings.callbacks.items()),
                *([ProgressBar(refresh_rate=8)] if settings.trainer.enable_progress_bar else []),
                best,
            ],
            logger=logger or False,
            default_root_dir=files.last.parents[1] if files else None,
        )
        trainer.fit(module, datamodule=data, ckpt_path=files.last if files and resumed else None)
    module.network.load_state_dict(best.weights)
    model = Model(module.card, module.network.cpu().eval())
    rows = [data.with_score_names(row) for row in history.rows]
    fitted = _with_validation_facts(Fitted(model, rows), data)
    if not data.source.may_be_cached:  # so its states are in memory, where they would pile up
        detach_cache(model.network.embedding)
    return fitted


def _with_validation_facts(fitted: Fitted, data: SentimentData) -> Fitted:
    card, network = fitted.model
    outcome = fitted.outcome(data, sample(data.splits.val, _STORED_VALIDATION_ROWS))
    facts = replace(
        card.facts,
        scores={k: v for k, v in best_row(fitted.history).items() if k.startswith("val/")},
        val_probabilities=outcome.probabilities.astype(float).round(4).tolist(),
    )
    return Fitted(Model(replace(card, facts=facts), network), fitted.history)


class SeedEachEpoch(Callback):
    """Makes a resumed run draw the random numbers that an unbroken one would."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        torch.manual_seed(hash((self.seed, trainer.current_epoch, trainer.global_rank)))


@contextmanager
def _as_a_library() -> Iterator[None]:
    """Quieten Lightning, leave the caller's random numbers as they were, and pass on Ctrl-C."""
    loggers = map(logging.getLogger, ("pytorch_lightning", "lightning_fabric"))
    levels = {logger: logger.level for logger in loggers}
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            for logger in levels:
                logger.setLevel(logging.WARNING)
            yield
        except SystemExit as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # Lightning answers it by exiting
                raise KeyboardInterrupt from None
            raise
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)
