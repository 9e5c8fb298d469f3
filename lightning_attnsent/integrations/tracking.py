"""Where a run is logged: W&B, a CSV file or nowhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pytorch_lightning import Callback
from pytorch_lightning.loggers import CSVLogger, Logger

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.reporting.pages import RunReport
from lightning_attnsent.runs.folder import Record, RunFolder
from lightning_attnsent.training.settings import Settings


@dataclass
class Tracker:
    """The Trainer's logger, and callbacks that log more than numbers."""

    logger: Logger | None = None
    callbacks: list[Callback] = field(default_factory=list)

    def log_results(self, report: RunReport) -> None:
        """Log the scores of the kept model."""


@contextmanager
def open_tracker(
    settings: Settings, folder: RunFolder, record: Record, data: SentimentData
) -> Iterator[Tracker]:
    if settings.logger.backend == "wandb":
        from lightning_attnsent.integrations.wandb_run import wandb_tracker  # slow to import

        with wandb_tracker(settings, folder, record, data) as tracker:
            yield tracker
    else:
        yield Tracker(CSVLogger(folder.path, name="csv") if settings.logger.backend else None)
