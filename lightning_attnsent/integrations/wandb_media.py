"""Heatmaps, the confusion matrix and the results, as W&B shows them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import wandb

from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.reporting.heatmap import heatmap_html
from lightning_attnsent.reporting.pages import RunReport


def heatmap_table(explanations: Sequence[Explanation], epoch: int) -> wandb.Table:
    table = wandb.Table(["epoch", "heatmap", "label", "prediction", "confidence"])
    for e in explanations:
        # Without inject=False, W&B adds a stylesheet from its own server.
        html = wandb.Html(
            f'<meta charset="utf-8">{heatmap_html(e)}', inject=False, data_is_not_path=True
        )
        table.add_data(epoch, html, e.true_label, e.prediction.label, e.prediction.confidence)
    return table


def log_results(run: Any, report: RunReport, checkpoint: Path) -> None:
    """The summary becomes the best checkpoint's scores, in place of the last epoch's."""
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
        {"title": "Test confusion matrix"},
    )
    run.log({"test/confusion": wandb.Table(fields, cells), "test/confusion_matrix": chart})
    run.summary.update(report.metrics)
    artifact = wandb.Artifact(f"model-{run.id}", "model", metadata=report.metrics)
    artifact.add_file(str(checkpoint), skip_cache=True)  # a copy, as more epochs may replace it
    run.log_artifact(artifact, aliases=["best"])
