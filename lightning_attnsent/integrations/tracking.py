"""Where a run is logged: W&B, a CSV file or nowhere."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.reporting.pages import RunReport
from lightning_attnsent.reporting.run_report import explained, readable
from lightning_attnsent.runs.folder import Pruned, Record, RunFolder
from lightning_attnsent.training.settings import Settings

_WATCHED = 6  # texts


class Tracker:
    def __init__(self, logger: Logger | None = None) -> None:
        self.logger = logger

    def callbacks(self, data: SentimentData) -> list[Callback]:
        return []

    def finish(self, report: RunReport, folder: RunFolder) -> None:
        """Log the results."""

    def last_words(self) -> list[str]:
        return []


class WatchAttention(Callback):
    """Logs heatmaps of the same validation texts (or else training texts) each epoch."""

    def __init__(self, data: SentimentData) -> None:
        self.data = data
        self.rows = readable(
            data, data.splits.val if len(data.splits.val) else data.splits.train, _WATCHED
        )

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        from lightning_attnsent.integrations.wandb_media import heatmap_table

        if trainer.is_global_zero and trainer.logger:
            predictor = Predictor(pl_module.network, self.data.tokenizer, self.data.splits.labels)
            explanations = explained(predictor, self.data.splits, self.rows, attention=True)
            pl_module.network.train()
            table: Any = heatmap_table(explanations, trainer.current_epoch + 1)
            trainer.logger.log_metrics({"val/attention": table}, trainer.global_step)


class WandbTracker(Tracker):
    """Online with a key. Without one it is offline, asks nothing and connects to nothing."""

    def __init__(self, settings: Settings, folder: RunFolder, record: Record) -> None:
        import wandb

        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        # Tables and artifacts wait here for their upload, so that the folder holds the whole run.
        os.environ["WANDB_DATA_DIR"] = str(folder.path / "wandb")
        mode = os.environ.get("WANDB_MODE") or (
            "online" if wandb.login(prompt=False, verify=False) else "offline"
        )
        names = {
            f"{g}_name": record.choices.get(g)
            for g in ("data", "embedding", "encoder", "attention")
        }
        logger = WandbLogger(
            name=record.name,
            group=record.group,
            project=settings.logger.project,
            entity=settings.logger.entity,
            save_dir=folder.path,
            id=record.wandb_id,
            mode=mode,
            resume="allow",
            config=settings.model_dump(mode="json") | names,
            settings=wandb.Settings(console="off"),
        )
        logger._wandb_init.pop("anonymous", None)  # W&B warns of Lightning's default for it
        super().__init__(logger)
        try:
            self.run = logger.experiment
        except wandb.Error as error:
            raise UserError(
                f"W&B did not start ({error}). Check your key and logger.entity, or set "
                "WANDB_MODE=offline, or use logger=csv."
            ) from error
        self.where = [f"W&B: {self.run.url}"] if mode == "online" else []
        if self.run.offline:
            logs = f"{shlex.quote(str(folder.path))}/wandb/offline-run-*"
            self.where = [f"W&B ran offline. To upload this run: wandb sync {logs}"]

    def callbacks(self, data: SentimentData) -> list[Callback]:
        return [WatchAttention(data)]

    def finish(self, report: RunReport, folder: RunFolder) -> None:
        from lightning_attnsent.integrations.wandb_media import log_results

        log_results(self.run, report, folder.best)

    def last_words(self) -> list[str]:
        return self.where


@contextmanager
def open_tracker(settings: Settings, folder: RunFolder, record: Record) -> Iterator[Tracker]:
    if settings.logger.backend != "wandb":
        yield Tracker(CSVLogger(folder.path, name="csv") if settings.logger.backend else None)
        return
    tracker, exit_code = WandbTracker(settings, folder, record), 1
    try:
        yield tracker
        exit_code = 0
    except Pruned:
        exit_code = 0
        raise
    finally:
        tracker.run.finish(exit_code)  # or the next job of a sweep would join this run
