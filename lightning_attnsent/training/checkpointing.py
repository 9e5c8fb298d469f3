"""Keeping the best and the latest weights, and stopping when the best stays the best."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from annotated_types import Ge, Gt
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from lightning_attnsent.errors import UserError
from lightning_attnsent.runs.folder import RunFolder
from lightning_attnsent.storage import atomic
from lightning_attnsent.training.history import History


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes to the temp folder first, which is not atomic across file systems."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)


@dataclass(frozen=True)
class Stopping:
    """Stop after `patience` epochs and `min_steps` steps without a lower validation loss.

    The steps matter on small data, where an epoch is short and its validation loss is noisy.
    """

    patience: Annotated[int, Gt(0)] | None = None
    min_steps: Annotated[int, Ge(0)] = 0

    def reached(self, epochs: int, steps_per_epoch: float) -> bool:
        return bool(
            self.patience and epochs >= self.patience and epochs * steps_per_epoch >= self.min_steps
        )


def best_row(rows: list[dict[str, float]]) -> dict[str, float]:
    """The epoch of least validation loss; without validation, the latest."""
    validated = [row for row in rows if "val/loss" in row]
    return min(validated, key=lambda row: row["val/loss"]) if validated else rows[-1]


class KeepBest(Checkpoint):
    """Writes `best.ckpt` (weights only), then `last.ckpt` (all that resuming needs).

    In this order, a run killed between the two repeats the epoch and ends the same. Its only state
    is the history, so a run resumed after its early stop stays stopped.
    """

    def __init__(self, folder: RunFolder, history: History, stopping: Stopping) -> None:
        self.folder, self.history, self.stopping = folder, history, stopping

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        done = len(checkpoint["callbacks"]["History"]["rows"])
        if trainer.max_epochs and done > trainer.max_epochs:
            raise UserError(
                f"The run has trained for {done} epochs. Set trainer.max_epochs={done}."
            )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.history.rows:
            self._consider_stopping(trainer)
        else:
            trainer.save_checkpoint(self.folder.last, weights_only=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if best_row(self.history.rows) is self.history.rows[-1]:
            trainer.save_checkpoint(self.folder.best, weights_only=True)
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        self._consider_stopping(trainer)

    def _consider_stopping(self, trainer: Trainer) -> None:
        rows = self.history.rows
        waited = int(rows[-1]["epoch"] - best_row(rows)["epoch"])
        trainer.should_stop |= self.stopping.reached(waited, trainer.num_training_batches)
