"""Keeping the best weights, stopping when they stay the best, and saving a run's progress."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_attnsent.checkpoint import (
    ModelCard,
    network_weights,
    read_checkpoint,
    save_model,
    write_checkpoint,
)
from lightning_attnsent.errors import UserError
from lightning_attnsent.training.history import History, best_row
from lightning_attnsent.training.settings import Stopping


class CheckpointIO(TorchCheckpointIO):
    """Reads earlier formats too, and writes atomically, which Lightning's own does not do across
    file systems."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


@dataclass(frozen=True)
class CheckpointFiles:
    """`best` is the model to use, and `last` holds all that resuming needs."""

    best: Path
    last: Path

    def resumable_card(self, max_epochs: int) -> ModelCard | None:
        """The card of the run that began here, if one did. Both files are checked."""
        if not (self.last.exists() or self.best.exists()):
            return None
        try:
            last = read_checkpoint(self.last)
            if done := len(last["callbacks"]["History"]["rows"]):
                read_checkpoint(self.best)
        except UserError as error:
            raise UserError(f"The run cannot continue, and is left as it was. {error}") from error
        if done > max_epochs:
            raise UserError(
                f"The run has trained for {done} epochs. Set trainer.max_epochs={done}."
            )
        return ModelCard.of(last)


class KeepBest(Checkpoint):
    """Holds the `weights` of the validation with the least loss; with none so far, the latest.

    With `files`, each epoch ends by writing the best and then the last checkpoint. In this order, a
    run killed between the two repeats the epoch and ends the same.
    """

    def __init__(self, history: History, stopping: Stopping, files: CheckpointFiles | None) -> None:
        self.history, self.stopping, self.files = history, stopping, files
        self.weights: dict[str, Tensor] = {}
        self.loss = math.inf

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self.files and (rows := checkpoint["callbacks"]["History"]["rows"]):
            self.weights = network_weights(read_checkpoint(self.files.best))
            self.loss = best_row(rows).get("val/loss", math.inf)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.history.rows:  # a run that is resumed after its early stop stays stopped
            self._consider_stopping(trainer)
        elif self.files:
            trainer.save_checkpoint(self.files.last, weights_only=False)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        """Have the final step validated, wherever it falls between the usual validations."""
        final_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        final_step = trainer.global_step == trainer.max_steps
        if trainer.should_stop or final_step or (final_epoch and trainer.is_last_batch):
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if (loss := self.history.validation["val/loss"]) < self.loss:
            self.loss, self.weights = loss, copy.deepcopy(pl_module.network.state_dict())

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        rows = self.history.rows
        if self.loss == math.inf:
            self.weights = copy.deepcopy(pl_module.network.state_dict())
        if self.files:
            if trainer.is_global_zero and best_row(rows) is rows[-1]:
                save_model(self.files.best, pl_module.card, self.weights)
            trainer.save_checkpoint(self.files.last, weights_only=False)
        self._consider_stopping(trainer)

    def _consider_stopping(self, trainer: Trainer) -> None:
        rows = self.history.rows
        waited = int(rows[-1]["epoch"] - best_row(rows)["epoch"])
        trainer.should_stop |= self.stopping.reached(waited, trainer.num_training_batches)
