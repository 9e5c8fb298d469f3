"""Measuring each epoch, without waiting for the device inside a step."""

import time
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_attnsent.data.batching import Batch
from lightning_attnsent.training.module import from_all_ranks, require_finite


def best_row(rows: list[dict[str, float]]) -> dict[str, float]:
    """The epoch of least validation loss; without validation, the latest."""
    validated = [row for row in rows if "val/loss" in row]
    return min(validated, key=lambda row: row["val/loss"]) if validated else rows[-1]


class History(Callback):
    """Keeps and logs a row of scores for each epoch."""

    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self.validation: dict[str, float] = {}  # the one with the least loss in this epoch

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.validation = {}
        self._sums = torch.zeros(4, dtype=torch.float64)
        self._steps: list[tuple[Tensor, ...]] = []
        self._start = time.perf_counter()

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
    ) -> None:
        self._steps.append((outputs["loss"][None], outputs["logits"], batch.targets, batch.lengths))
        if (batch_idx + 1) % trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            loss, _, rows, _ = self._tally().tolist()
            trainer.progress_bar_metrics["loss"] = loss / rows
            self._log(trainer, {"train/running_loss": loss / rows, "train/lr": _rate(trainer)})

    def _tally(self) -> Tensor:
        """The epoch's sums so far: loss, correct rows, rows and tokens. Waits for the device."""
        if self._steps:
            losses, logits, targets, lengths = (
                torch.cat(c).cpu() for c in zip(*self._steps, strict=True)
            )
            classes = targets if targets.dim() == 1 else targets.argmax(dim=1)  # of soft targets
            right = (logits.argmax(dim=1) == classes).sum()
            self._sums += torch.tensor(
                [losses.mean() * len(targets), right, len(targets), lengths.sum()]
            )
            self._steps.clear()
        require_finite(self._sums[0].item())
        return self._sums

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._tally()
        self._paused = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = pl_module.scores
        if not self.validation or scores["val/loss"] < self.validation["val/loss"]:
            self.validation = scores
        shown = _with_score_names(trainer, {"val/accuracy": scores["val/accuracy"]})
        trainer.progress_bar_metrics.update(shown)
        self._start += time.perf_counter() - self._paused

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss, correct, rows, tokens = np.sum(
            from_all_ranks(trainer, self._tally().numpy()), 0
        ).tolist()
        seconds = time.perf_counter() - self._start
        row = {
            "epoch": trainer.current_epoch + 1,
            "train/loss": loss / rows,
            "train/accuracy": correct / rows,
            "train/lr": _rate(trainer),
            "train/tokens": tokens,
            "train/seconds": seconds,
            "train/tokens_per_second": tokens / seconds,
            **self.validation,
        }
        self.rows.append(row)
        self._log(trainer, row)

    def _log(self, trainer: Trainer, values: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(_with_score_names(trainer, values), trainer.global_step)
            logger.save()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


def _with_score_names(trainer: Any, values: dict[str, float]) -> dict[str, float]:
    return trainer.datamodule.with_score_names(values) if trainer.datamodule else values


def _rate(trainer: Trainer) -> float:
    return float(trainer.optimizers[0].param_groups[0]["lr"])
