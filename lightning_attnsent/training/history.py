"""Measuring each epoch, without waiting for the device inside a step."""

import time
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_attnsent.data.batching import Batch
from lightning_attnsent.training.module import from_all_ranks, require_finite

_VALIDATION = ("val/loss", "val/accuracy", "val/macro_f1", "val/auroc")


class History(Callback):
    """Keeps and logs a row for each epoch. It also seeds each epoch, so that a resumed run draws
    the random numbers that an unbroken one would."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rows: list[dict[str, float]] = []

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        torch.manual_seed(hash((self.seed, trainer.current_epoch, trainer.global_rank)))
        self._sums = torch.zeros(4, dtype=torch.float64)
        self._steps: list[tuple[Tensor, ...]] = []
        self._start = time.perf_counter()
        self._paused = 0.0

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
            right = (logits.argmax(dim=1) == targets).sum()
            self._sums += torch.tensor(
                [losses.mean() * len(targets), right, len(targets), lengths.sum()]
            )
            self._steps.clear()
        require_finite(self._sums[0].item())
        return self._sums

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._tally()
            self._paused = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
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
        }
        if self._paused:
            scores = trainer.callback_metrics
            row |= {name: scores[name].item() for name in _VALIDATION if name in scores}
            trainer.progress_bar_metrics["val/accuracy"] = row["val/accuracy"]
        self.rows.append(row)
        self._log(trainer, row)

    def _log(self, trainer: Trainer, values: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(values, trainer.global_step)
            logger.save()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


def _rate(trainer: Trainer) -> float:
    return float(trainer.optimizers[0].param_groups[0]["lr"])
