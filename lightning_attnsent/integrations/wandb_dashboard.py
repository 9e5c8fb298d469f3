"""A ready W&B workspace for the runs of a project."""

from typing import Any

import wandb

from lightning_attnsent.errors import UserError, import_extra

CURVES = ("val/accuracy", "val/loss", "val/macro_f1", "train/accuracy", "train/loss", "train/lr")
SCORES = ("test/accuracy", "faithfulness/comprehensiveness", "train/tokens_per_second")
SETTINGS = (
    "encoder_name",
    "attention_name",
    "embedding_name",
    "encoder.hidden_size",
    "regularization.dropout",
    "optimizer.lr",
)
TABLES = ("val/attention", "test/confusion")


def create_dashboard(entity: str, project: str) -> str:
    """Save the workspace as a new view of the project, and return its address."""
    workspace = build_workspace(entity, project)
    if not wandb.login(prompt=False, verify=False):
        raise UserError(
            "A dashboard is saved on the W&B service. Run `wandb login` or set WANDB_API_KEY, "
            "and unset WANDB_MODE if it is offline."
        )
    try:
        return workspace.save().url
    except Exception as error:  # the service's refusals share no public base class
        raise UserError(f"W&B did not save the dashboard in {entity}/{project}: {error}") from error


def build_workspace(entity: str, project: str) -> Any:
    """The workspace, built without a connection."""
    ws = import_extra("wandb_workspaces.workspaces", "dashboard")
    wr = import_extra("wandb_workspaces.reports.v2", "dashboard")
    columns = [
        *(
            wr.ParallelCoordinatesPlotColumn(wr.Config(key), log=key.endswith(".lr"))
            for key in SETTINGS
        ),
        wr.ParallelCoordinatesPlotColumn(wr.SummaryMetric("val/accuracy")),
    ]
    # Panels without a grouping of their own follow the run set's, and show a mean over seeds.
    sections = {
        "Curves": [wr.LinePlot(title=key, x="epoch", y=[key]) for key in CURVES],
        "Scores": [wr.BarPlot(title=key, metrics=[key]) for key in SCORES],
        "Search": [
            wr.ParallelCoordinatesPlot(columns=columns),
            wr.ParameterImportancePlot(with_respect_to="val/accuracy"),
        ],
        "Heatmaps and confusion": [wr.WeavePanelSummaryTable(table_name=key) for key in TABLES],
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name="Encoders and attention",
        sections=[
            ws.Section(
                name=name,
                panels=panels,
                is_open=True,
                layout_settings=ws.SectionLayoutSettings(columns=min(len(panels), 3)),
            )
            for name, panels in sections.items()
        ],
        runset_settings=ws.RunsetSettings(
            groupby=[ws.Config(key) for key in ("data_name", "encoder_name", "attention_name")],
            order=[ws.Ordering(ws.Summary("val/accuracy"), ascending=False)],
        ),
    )
