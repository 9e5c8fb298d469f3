import csv
import io
import json
import shutil
import subprocess
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

import lightning_attnsent
from lightning_attnsent import UserError
from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.inference.results import Explanation, Prediction
from lightning_attnsent.reporting.leaderboard import (
    comparison_latex,
    comparison_markdown,
    comparison_text,
    publish,
    refresh_pages,
)
from lightning_attnsent.runs.comparison import compare
from lightning_attnsent.runs.folder import Record
from lightning_attnsent.runs.other_file import OtherFile

ROWS = 200
LABELS = ["1", "2", "5"]


@pytest.fixture
def run(tmp_path):
    """Writes a run that gets its first `right` test rows right, and says `wrong` for the rest."""

    def write(attention, seed, right=160, val=0.8, loss=0.5, wrong="2", **options):
        folder = tmp_path / "sweep" / str(len(list(tmp_path.glob("sweep/*")))).zfill(2)
        folder.mkdir(parents=True)
        typed, implied = options.pop("typed", {}), options.pop("implied", {})
        record = Record(
            seed=seed,
            choices={"data": "yelp", "encoder": "gru", "attention": attention},
            overrides=[f"{k}={v}" for k, v in {"attention": attention, **typed}.items()],
            settings={"attention._target_": attention, "release": 2, **typed, **implied},
            wandb_id="",
            name="",
            data="corpus",
            data_name="yelp",
            test_rows=f"split {seed} {options.get('fold')}",
            status="finished",
        )
        metrics = {"rows/train": 700, "rows/val": 100, "train/seconds": 2.0, "parameters": 1234}
        if val:
            metrics |= {"val/accuracy": val, "val/loss": loss, "val/mean_absolute_error": loss}
        if right is not None:
            said = ["1"] * right + [wrong] * (ROWS - right)
            metrics |= {"rows/test": ROWS, "test/accuracy": right / ROWS}
            metrics |= {"test/accuracy_low": 0.7, "test/accuracy_high": 0.9}
            metrics["test/mean_absolute_error"] = np.mean([int(label) - 1 for label in said])
            metrics["test/loss"] = -np.log([0.8 if s == "1" else 0.1 for s in said]).mean()
            header = ["text", "label", "prediction", *(f"probability_{k}" for k in LABELS)]
            rows = [
                (f'"a",\nb {i}', "1", label, *(0.8 if k == label else 0.1 for k in LABELS))
                for i, label in enumerate(said)
            ]
            with (folder / "predictions.csv").open("w", newline="") as file:
                csv.writer(file).writerows([header, *rows])
        (folder / "run.json").write_text(json.dumps(asdict(record) | options))
        (folder / "metrics.json").write_text(json.dumps(metrics))
        return folder

    return write


def entries(directory, metric=None):
    (board,) = compare(directory, metric).leaderboards
    return {entry.name: entry for entry in board.entries}


def conclusion(directory):
    (board,) = compare(directory).leaderboards
    return board.conclusion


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
    assert conclusion(tmp_path).startswith(
        "On yelp, attention=bahdanau leads on validation rows, with a test accuracy of 0.810: it "
        "is clearly better than attention=none, and clearly worse than attention=luong_dot, and "
        "not clearly different from attention=mean."
    )


@pytest.mark.parametrize(
    ("gaps", "advice"),
    [
        ([0, 1], "More seeds are needed: repeat"),
        ([-6, 9, 1, 21, 24], "More seeds are unlikely"),
        ([0, 9, 10, 20, 21], "may settle it"),
    ],
)
def test_the_conclusion_says_whether_more_seeds_would_help(tmp_path, run, gaps, advice):
    for seed, gap in enumerate(gaps):
        run("bahdanau", seed, 160 + gap, val=0.9)
        run("none", seed, 160)
    assert advice in conclusion(tmp_path)


def test_folds_and_seeds_are_pooled_into_one_row(tmp_path, run):
    folds = {"implied": {"data.split.folds": 3}}
    for seed in (0, 1):
        for fold in range(3):
            run("bahdanau", seed, 160 + fold, val=0.9, fold=fold, **folds)
            last = run("none", seed, 120 - seed, fold=fold, **folds)
    first, second = entries(tmp_path).values()
    assert (first.seeds, first.folds) == ([0, 0, 0, 1, 1, 1], [0, 1, 2] * 2)
    assert (first.test_accuracy, second.verdict) == (pytest.approx(0.805), "worse")
    assert "Folds are pooled" in terminal(tmp_path) and "has only" not in terminal(tmp_path)
    shutil.rmtree(last)
    assert "attention=none has only 5 of its 6 folds" in " ".join(terminal(tmp_path).split())


def test_another_metric_ranks_and_tests_in_its_own_direction(tmp_path, run):
    for seed in range(3):
        run("bahdanau", seed, 160 + seed, val=0.9, loss=0.8, wrong="5")
        run("none", seed, 150, val=0.8, loss=0.3, wrong="2")
    first, second = entries(tmp_path, "mean_absolute_error").values()
    assert (first.name, first.test_score) == ("attention=none", 0.25)
    assert (second.verdict, second.difference) == ("worse", pytest.approx(0.53))
    assert entries(tmp_path, "loss")["attention=bahdanau"].verdict == "better"
    with pytest.raises(UserError, match="Choose from accuracy, macro_f1"):
        compare(tmp_path, "f2")


@pytest.mark.parametrize("metric", [None, "accuracy"])
def test_a_search_shows_test_scores_of_its_winner_alone(tmp_path, run, metric):
    search = {"search_metric": "val/loss"}
    run("bahdanau", 0, right=177, val=0.9, loss=0.6, **search)  # the winner before it was extended
    run("none", 0, right=150, val=0.8, loss=0.4, **search)
    run("mean", 0, right=None, val=0.7, loss=0.5, **search)
    found = compare(tmp_path, metric)
    refresh_pages(found)
    (board,) = found.leaderboards
    assert board.metric == (metric or "loss")
    assert board.conclusion.startswith("On yelp (search sweep), attention=none won the search")
    assert [e.name for e in board.entries if e.test_score] == ["attention=none"]
    for kind in ("json", "md", "tex", "html"):
        written = (tmp_path / f"comparison.{kind}").read_text(encoding="utf-8")
        assert "0.885" not in written and "0.462" not in written  # 177 rows' accuracy and loss


def test_a_final_model_stands_apart_from_tested_runs(tmp_path, run):
    run("none", 0, right=None, val=0.9, implied={"data.split.test_fraction": 0})
    run("none", 0)
    tested, final = publish(tmp_path).leaderboards
    assert (tested.data, final.data) == ("yelp", "yelp (no test rows)")
    assert final.conclusion.endswith("has no test score.")


def test_a_teachers_labels_give_agreement_and_never_accuracy(tmp_path, run):
    metrics = run("none", 0) / "metrics.json"
    metrics.write_text(metrics.read_text().replace("accuracy", "agreement"))
    (entry,) = entries(tmp_path).values()
    assert (entry.test_score, entry.test_accuracy, entry.val_accuracy) == (0.8, None, None)
    assert "Agreement with the teacher on yelp" in terminal(tmp_path)
    assert "accuracy" not in terminal(tmp_path).lower()


def test_a_file_with_other_classes_is_refused(released):
    other = OtherFile(released / "other.csv", Labelled(["Fine."], ["neutral"]))
    with pytest.raises(UserError, match=r"No run can be compared.*--label-map"):
        compare(released / "grid", other=other)


def test_released_runs_compare_and_say_what_they_lack(released):
    assert all(entry.test_interval for entry in entries(released / "grid", "macro_f1").values())
    (board,) = compare(released / "grid", "loss").leaderboards
    assert all(entry.test_score and not entry.test_interval for entry in board.entries)
    assert "stored no probabilities" in board.notes[-1]
    with pytest.raises(UserError, match="needs ordered labels"):
        compare(released / "grid", "mean_absolute_error")
    assert [bool(e.test_score) for e in entries(released / "study").values()] == [True, False]
    (entry,) = entries(released / "finished").values()  # its labels are ++ and --
    assert entry.test_interval[0] < entry.test_score < entry.test_interval[1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_table_compiles_and_fits_the_page(tmp_path, run):
    long = {"regularization.word_dropout": 0.1234}
    for seed in (0, 1):
        run("luong_dot", seed, 160 + 2 * seed, val=0.9, data_name="100%_café#1")
        run("[a]{b}~^$&<|>\\", seed, 20, typed=long, data_name="100%_café#1")
    table = comparison_latex(compare(tmp_path))
    assert r"0.805 $\pm$ 0.007" in table
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{table}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout


def test_refreshing_replaces_a_stale_page_but_never_a_users_file(tmp_path, run):
    run("none", 0)
    (tmp_path / "comparison.md").write_text("my notes")
    assert "not refreshed" in refresh_pages(compare(tmp_path))
    assert (tmp_path / "comparison.md").read_text() == "my notes"
    (tmp_path / "comparison.md").unlink()
    publish(tmp_path)
    run("mean", 0, val=0.9)
    assert refresh_pages(compare(tmp_path)) == f"Page: {tmp_path / 'comparison.html'}"
    assert "attention=mean leads" in (tmp_path / "comparison.html").read_text(encoding="utf-8")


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
    assert "More seeds are needed" in conclusion(tmp_path)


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
    run("none", 1, status="failed", error="loss is [nan]\x1b[2J")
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

    def load(folder, fast, allow):
        if folder == broken:
            raise UserError("damaged checkpoint")
        said = Prediction("2", 0.9, {})
        return SimpleNamespace(
            explain_all=lambda texts: [Explanation(text, [], said, "x", True) for text in texts]
        )

    monkeypatch.setitem(vars(lightning_attnsent), "Predictor", SimpleNamespace(load=load))
    publish(tmp_path)
    page = (tmp_path / "comparison.html").read_text(encoding="utf-8")
    assert page.index("b 159<") < page.index("b 0<")
    assert "No heatmaps for attention=none: damaged checkpoint" in page
    (board,) = json.loads((tmp_path / "comparison.json").read_text())["leaderboards"]
    assert board["entries"][1]["test_accuracy"] == 0.795
    assert "| attention=none | 1 |" in (tmp_path / "comparison.md").read_text(encoding="utf-8")
