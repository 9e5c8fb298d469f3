import csv
import io
import json
from types import SimpleNamespace

import pytest
from rich.console import Console

import lightning_attnsent
from lightning_attnsent import UserError
from lightning_attnsent.inference.results import Explanation, Prediction
from lightning_attnsent.reporting.leaderboard import comparison_markdown, comparison_text, publish
from lightning_attnsent.runs.comparison import compare

ROWS = 200


@pytest.fixture
def run(tmp_path):
    """Writes a run that gets its first `right` test rows right."""

    def write(attention, seed, right=160, val=0.8, loss=0.5, typed=None, implied=None, **record):
        folder = tmp_path / "sweep" / str(len(list(tmp_path.glob("sweep/*")))).zfill(2)
        folder.mkdir(parents=True)
        typed = typed or {}
        defaults = {
            "status": "finished",
            "error": None,
            "seed": seed,
            "choices": {"data": "yelp", "encoder": "gru", "attention": attention},
            "overrides": [f"{k}={v}" for k, v in {"attention": attention, **typed}.items()],
            "settings": {"attention._target_": attention, **typed, **(implied or {})},
            "data": "corpus",
            "test_rows": f"split {seed}",
        }
        metrics = {"rows/train": 700, "rows/val": 100, "rows/test": ROWS, "train/seconds": 2.0}
        metrics |= {"test/accuracy_low": 0.7, "test/accuracy_high": 0.9, "parameters": 1234}
        metrics |= {"val/accuracy": val, "val/loss": loss} if val else {}
        (folder / "run.json").write_text(json.dumps(defaults | record))
        (folder / "metrics.json").write_text(json.dumps(metrics))
        with (folder / "predictions.csv").open("w", newline="") as file:
            rows = [(f'"a",\nb {i}', "NA", "NA" if i < right else "01", 0.9) for i in range(ROWS)]
            csv.writer(file).writerows([("text", "label", "prediction", "confidence"), *rows])
        return folder

    return write


def entries(directory):
    (board,) = compare(directory).leaderboards
    return {entry.name: entry for entry in board.entries}


def terminal(directory):
    console = Console(file=io.StringIO(), width=200)
    console.print(comparison_text(compare(directory)))
    return console.file.getvalue()


@pytest.mark.parametrize("split", [{}, {"test_rows": "fixed"}])
def test_validation_ranks_and_test_gives_the_verdict(tmp_path, run, split):
    for seed in range(5):
        run("bahdanau", seed, 160 + seed, val=0.9, **split)
        run("none", seed, 120 - seed, val=0.8, loss=0.4, **split)
        run("mean", seed, 164 - seed, val=0.8, loss=0.6, **split)
        run("luong_dot", seed, 190, val=0.7, **split)
    found = entries(tmp_path)
    assert [(name, entry.verdict) for name, entry in found.items()] == [
        ("attention=bahdanau", "leader"),
        ("attention=none", "worse"),
        ("attention=mean", "no clear difference"),
        ("attention=luong_dot", "better"),
    ]
    assert found["attention=none"].test_accuracy == pytest.approx(0.59)
    assert found["attention=none"].difference == pytest.approx(-0.22)
    assert ("Nadeau" in terminal(tmp_path)) != bool(split)


def test_best_checkpoint_is_chosen_on_validation(tmp_path, run):
    run("none", 0, right=199, val=0.7)
    best = run("none", 1, right=100, val=0.9)
    entry = entries(tmp_path)["encoder=gru attention=none"]
    assert entry.best_checkpoint == best / "checkpoints" / "best.ckpt"


def test_without_validation_rows_names_give_the_order(tmp_path, run):
    for seed in (0, 1):
        run("none", seed, right=190, val=None)
        run("bahdanau", seed, val=None)
    assert next(iter(entries(tmp_path).values())).name == "attention=bahdanau"
    assert "reference" in terminal(tmp_path)
    assert "not ranked" in terminal(tmp_path)


def test_one_seed_supports_no_claim(tmp_path, run):
    run("bahdanau", 0, right=200, val=0.9)
    run("none", 0, right=100)
    entry = entries(tmp_path)["attention=none"]
    assert (entry.verdict, entry.p_value, entry.test_interval) == ("untested", None, (0.7, 0.9))
    assert "training noise is unknown" in terminal(tmp_path)


def test_each_data_set_has_its_own_leader(tmp_path, run):
    run("none", 0)
    run("none", 0, data="another")
    boards = compare(tmp_path).leaderboards
    assert [board.data for board in boards] == ["yelp (corpus)", "yelp (anothe)"]


def test_names_hold_what_was_set_but_not_what_follows(tmp_path, run):
    run("none", 0, typed={"lr": 0.00123456, "size": 8}, implied={"width": 8})
    run("mean", 0, typed={"lr": 0.1, "size": 8}, implied={"width": 9, "attention.bias": True})
    assert set(entries(tmp_path)) == {"attention=none lr=0.001235", "attention=mean lr=0.1"}


def test_settings_that_differ_without_an_override_are_told_apart(tmp_path, run):
    run("none", 0, implied={"epochs": 1})
    run("none", 0, implied={"epochs": 2})
    assert set(entries(tmp_path)) == {"epochs=1", "epochs=2"}


def test_runs_that_are_not_scored_are_counted(tmp_path, run):
    run("none", 0)
    run("none", 0)
    run("none", 1, status="failed", error="loss is [nan]\x1b[2J", data=None)
    run("none", 2, status="pruned")
    (run("none", 3) / "metrics.json").unlink()
    (run("none", 4) / "run.json").write_text("{")
    (run("none", 5) / "predictions.csv").write_text("text,label,prediction\n")
    assert [entry.seeds for entry in entries(tmp_path).values()] == [[0]]
    shown = terminal(tmp_path)
    assert "1 repeated seed, 1 failed, 1 pruned, 3 unreadable" in shown
    assert "loss is [nan]" in shown
    assert "\x1b[2J" not in shown


def test_a_sweep_with_no_finished_run_is_still_published(tmp_path, run):
    run("none", 0, status="interrupted")
    assert publish(tmp_path).leaderboards == []
    assert "1 interrupted" in (tmp_path / "comparison.html").read_text(encoding="utf-8")


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(UserError, match="No runs below"):
        compare(tmp_path / "missing")


def test_markdown_keeps_its_cells(tmp_path, run):
    run("luong_dot|<b>", 0)
    assert r"| encoder=gru attention=luong_dot\|\<b> | 1 |" in comparison_markdown(
        compare(tmp_path)
    )


def test_publishing_explains_disputed_texts_with_the_models_that_load(tmp_path, run, monkeypatch):
    run("bahdanau", 0, right=160, val=0.9)
    broken = run("none", 0, right=159)

    def load(folder):
        if folder == broken:
            raise UserError("damaged checkpoint")
        prediction = Prediction("01", 0.9, {})
        return SimpleNamespace(explain=lambda text: Explanation(text, [], prediction, "x", True))

    monkeypatch.setitem(vars(lightning_attnsent), "Predictor", SimpleNamespace(load=load))
    publish(tmp_path)
    page = (tmp_path / "comparison.html").read_text(encoding="utf-8")
    assert page.index("b 159<") < page.index("b 0<")
    assert "No heatmaps for attention=none: damaged checkpoint" in page
    (board,) = json.loads((tmp_path / "comparison.json").read_text())["leaderboards"]
    assert board["entries"][1]["test_accuracy"] == 0.795
    assert "| attention=none | 1 |" in (tmp_path / "comparison.md").read_text(encoding="utf-8")
