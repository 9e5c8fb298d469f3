import csv
import io
import json
import sys

import pytest

from lightning_attnsent import UserError
from lightning_attnsent.cli import main
from lightning_attnsent.errors import import_extra
from lightning_attnsent.tables.writers import read_back


@pytest.fixture
def attnsent(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["attnsent", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code or capsys.readouterr().out

    return run


def test_prediction_imports_neither_lightning_nor_wandb(trained, python):
    program = "from lightning_attnsent.cli import main; main()"
    done = python("-X", "importtime", "-c", program, "predict", trained, "Great food", "")
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert (
        "torch" in imported
        and not {"pytorch_lightning", "wandb", "hydra", "numba", "scipy", "sklearn"} & imported
    )
    assert "leak" not in done.stderr
    great, empty = done.stdout.splitlines()
    assert great.startswith("positive\t0.") and empty.endswith("empty")


@pytest.mark.parametrize("block", [7, 4096])
def test_evaluate_repeats_the_runs_test_scores(trained, attnsent, monkeypatch, block):
    monkeypatch.setattr("lightning_attnsent.inference.streaming.BLOCK_ROWS", block)
    scores = json.loads(
        attnsent("evaluate", trained, "--input", trained / "predictions.csv", "--json")
    )
    recorded = json.loads((trained / "metrics.json").read_text())
    for key in ("accuracy", "macro_f1", "ece"):
        assert scores[key] == pytest.approx(recorded[f"test/{key}"], abs=1e-5)


def test_evaluate_maps_stars_and_counts_the_dropped_rows(trained, attnsent, tmp_path):
    (tmp_path / "r.csv").write_text("review,stars\ngreat food,5\nso so,3\nbland and boring,1\n")
    command = ["evaluate", trained, "--input", tmp_path / "r.csv", "--json"]
    scores = json.loads(attnsent(*command, "--label-map", "{1:negative,3:null,5:positive}"))
    assert (scores["rows"], scores["skipped"], scores["accuracy"]) == (2, 1, 1)
    assert (scores["precision/positive"], scores["recall/positive"]) == (1, 1)
    assert scores["support/negative"] == 1
    assert "'negative', 'positive'" in attnsent(*command)


def test_a_file_is_scored_with_its_columns_unchanged(trained, attnsent, tmp_path):
    (tmp_path / "in.csv").write_text("id,review\n007,great food\n008,\n")
    attnsent("predict", trained, "--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv")
    great, empty = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (great["id"], great["prediction"], empty["flag"]) == ("007", "positive", "empty")


def test_explain_prints_the_text_and_writes_a_page(trained, attnsent, tmp_path):
    assert "[b]great <b>" in attnsent(
        "explain", trained, "[b]great <b>", "--html", tmp_path / "e.html"
    )
    assert "&lt;" in (tmp_path / "e.html").read_text()


def test_explain_adds_the_strongest_words_to_each_row(trained, attnsent, tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("id,review\nż,Great food but rude staff!\n2,\n", "cp1250")
    attnsent("explain", trained, "--input", source, "--output", output, "--encoding", "cp1250")
    mixed, empty = csv.DictReader(output.read_text("utf-8-sig").splitlines())
    sides = ["Great", "rude"] if mixed["prediction"] == "positive" else ["rude", "Great"]
    assert sides[0] in mixed["words_for"] and sides[1] in mixed["words_against"]
    assert (mixed["id"], empty["words_for"], empty["flag"]) == ("ż", "", "empty")


def test_an_emoji_survives_output_that_was_opened_as_cp1252(trained, attnsent, monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", redirected)
    attnsent("explain", trained, "great 😍")
    assert "😍".encode() in redirected.buffer.getvalue()


def test_summarize_prints_json_or_text_and_writes_a_page(trained, attnsent, tmp_path):
    command = ["summarize", trained, "--input", trained / "predictions.csv", "--by", "label"]
    groups = json.loads(attnsent(*command, "--json"))["groups"]
    positive = {name: group["classes"]["positive"]["share"] for name, group in groups.items()}
    assert positive["negative"] < 0.25 and positive["positive"] > 0.75
    assert "95% interval" in attnsent(*command, "--html", tmp_path / "summary.html")
    assert "Shares by group" in (tmp_path / "summary.html").read_text()
    assert "is the input" in attnsent(*command, "--html", trained / "predictions.csv")


def test_a_comparisons_page_never_replaces_its_input(trained, attnsent):
    file = trained / "predictions.csv"
    assert "is the input" in attnsent("compare", trained, "--input", file, "--html", file)


def test_audit_writes_every_row_of_its_input(trained, attnsent, tiny, tmp_path):
    source, output = trained / "predictions.csv", tmp_path / "audited.csv"
    attnsent("audit", "--input", source, "--output", output, "embedding=learned", *tiny)
    assert sorted(*read_back(output, "text")) == sorted(*read_back(source, "text"))


def test_compare_finds_the_run(trained, attnsent):
    assert "best.ckpt" in attnsent("compare", trained, "--json")


def test_a_threshold_in_percent_is_refused(trained, attnsent):
    assert attnsent("predict", trained, "fine", "--unsure-below", 70) == 2


def test_a_mistake_is_one_line(attnsent, tmp_path):
    assert attnsent("predict", tmp_path, "text").startswith("Error: There is no checkpoint")


def test_a_missing_extra_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UserError, match=r'pip install "lightning-attnsent\[export\]"'):
        import_extra("onnx", "export")
