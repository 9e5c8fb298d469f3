import pytest
import wandb

from lightning_attnsent import UserError
from lightning_attnsent.integrations.wandb_dashboard import build_workspace, create_dashboard

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    pytest.importorskip("wandb_workspaces")


def test_workspace_survives_the_librarys_own_models():
    workspace = build_workspace("team", "project")
    view = workspace._to_model()
    spec = view.spec.model_dump_json(by_alias=True, exclude_none=True)
    for key in ("encoder_name", "config:optimizer.value.lr", "val/attention", "test/confusion"):
        assert key in spec
    view.spec = type(view.spec).model_validate_json(spec)
    again = type(workspace)._from_model(view)
    assert [group.name for group in again.runset_settings.groupby][1:] == [
        "encoder_name",
        "attention_name",
    ]
    panels = {type(panel).__name__ for section in again.sections for panel in section.panels}
    assert {"LinePlot", "ParallelCoordinatesPlot", "ParameterImportancePlot"} <= panels


def test_a_missing_key_is_explained_without_a_prompt(monkeypatch):
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: prompt or verify)
    with pytest.raises(UserError, match="wandb login"):
        create_dashboard("team", "project")


def test_saving_gives_the_address_or_the_services_reason(monkeypatch):
    def upsert(view):
        if view.project != "project":
            raise wandb.errors.CommError("project not found")
        return {"upsertView": {"view": {"name": view.name, "id": "1"}}}

    monkeypatch.setattr(wandb, "login", lambda **_: True)
    monkeypatch.setattr("wandb_workspaces.workspaces._api.upsert_view2", upsert)
    monkeypatch.setattr("wandb_workspaces.workspaces._api.app_url", lambda: "https://example.test")
    assert create_dashboard("team", "project").startswith("https://example.test/team/project?nw=")
    with pytest.raises(UserError, match="team/typo: project not found"):
        create_dashboard("team", "typo")
