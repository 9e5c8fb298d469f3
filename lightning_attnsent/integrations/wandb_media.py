"""What a run logs to W&B: heatmaps, the confusion matrix, the scores and the model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import WandbLogger

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.integrations.tracking import Tracker
from lightning_attnsent.reporting.heatmap import explanation_html
from lightning_attnsent.reporting.pages import RunReport
from lightning_attnsent.reporting.run_report import explained, readable
from lightning_attnsent.reporting.terminal import say

_WATCHED_TEXTS = 6
_STALLED = 10  # seconds


class WandbTracker(Tracker):
    """Texts and weights are logged only if they may be `shared`."""

    def __init__(self, run: wandb.Run, data: SentimentData, checkpoint: Path, shared: bool) -> None:
        super().__init__(WandbLogger(experiment=run), [WatchAttention(data)] if shared else [])
        self.run, self.checkpoint, self.shared = run, checkpoint, shared
        run.define_metric("*", step_metric="trainer/global_step")

    def log_results(self, report: RunReport) -> None:
        """The summary becomes the best checkpoint's scores, in place of the last epoch's."""
        self.run.summary.update(report.metrics)
        with _unless_unreachable("the confusion matrix or the model"):
            self.run.log(_confusion(report))
            if self.shared:
                artifact = wandb.Artifact(f"model-{self.run.id}", "model", metadata=report.metrics)
                # W&B keeps a copy, as more epochs may replace the file.
                artifact.add_file(str(self.checkpoint), skip_cache=True)
                self.run.log_artifact(artifact, aliases=["best"])


class WatchAttention(Callback):
    """Logs heatmaps of the same validation texts (or else training texts) each epoch."""

    def __init__(self, data: SentimentData) -> None:
        rows = data.splits.val if len(data.splits.val) else data.splits.train
        self.data, self.rows, self.stalled = data, readable(data, rows, _WATCHED_TEXTS), False

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.stalled or not (trainer.is_global_zero and trainer.logger):
            return
        predictor = Predictor(pl_module.network, self.data.tokenizer, self.data.splits.labels)
        explanations = explained(predictor, self.data.splits, self.rows, attention=True)
        pl_module.network.train()
        table: Any = _heatmap_table(explanations, trainer.current_epoch + 1)
        start = time.monotonic()
        with _unless_unreachable("the heatmaps"):
            trainer.logger.log_metrics({"val/attention": table}, trainer.global_step)
        if time.monotonic() - start > _STALLED:
            self.stalled = True
            say("W&B answers slowly, so this run logs no more heatmaps.", style="yellow")


@contextmanager
def _unless_unreachable(what: str) -> Iterator[None]:
    """Unlike numbers, tables and artifacts wait for the service, and can fail in an outage."""
    try:
        yield
    except wandb.errors.CommError:
        say(f"W&B did not take {what}. The run's folder has the results.", style="yellow")


def _heatmap_table(explanations: list[Explanation], epoch: int) -> wandb.Table:
    table = wandb.Table(["epoch", "heatmap", "label", "prediction", "confidence"])
    for e in explanations:
        page = f'<meta charset="utf-8">{explanation_html(e)}'
        # Without inject=False, W&B adds a stylesheet from its own server.
        html = wandb.Html(page, inject=False, data_is_not_path=True)
        table.add_data(epoch, html, e.true_label, e.prediction.label, e.prediction.confidence)
    return table


def _confusion(report: RunReport) -> dict[str, Any]:
    cells = [
        [actual, predicted, rows]
        for actual, counts in zip(report.labels, report.confusion, strict=True)
        for predicted, rows in zip(report.labels, counts, strict=True)
        if rows
    ]
    fields: list[Any] = ["Actual", "Predicted", "nPredictions"]  # as W&B's own chart names them
    chart = wandb.plot_table(
        "wandb/confusion_matrix/v1",
        wandb.Table(fields, cells),
        {field: field for field in fields},
        {"title": "Confusion matrix"},
    )
    key = f"{report.part}/confusion"
    return {key: wandb.Table(fields, cells), f"{key}_matrix": chart}
