import math
from dataclasses import replace

import pytest

from lightning_attnsent.inference.results import Explanation, Prediction, Word
from lightning_attnsent.reporting.pages import Axis, RunReport, explanation_page, run_page

SCORES = ("accuracy", "accuracy_low", "accuracy_high", "macro_f1", "ece", "majority_accuracy")
COUNTS = ("rows/train", "rows/val", "rows/test", "parameters", "vocab_size", "best_epoch")
MARKUP = "<script>alert(1)</script>"
REVIEW = Explanation(MARKUP, [Word(0, 8, 1)], Prediction(MARKUP, 0.9, {}), "attention", False, "b")
BARE = RunReport(
    name="run",
    metrics={f"test/{key}": 0.8125 for key in SCORES}
    | dict.fromkeys([*COUNTS, "train/seconds", "train/tokens_per_second"], 1),
    history=[{"epoch": 1, "train/loss": 0.5, "train/accuracy": 1.0}],
    labels=["a", "b"],
    confusion=[[3, 1], [0, 0]],
    examples=[],
    mistakes=[],
    notes=[],
    config="",
)


def test_report_leaves_out_what_was_not_measured():
    page = run_page(BARE)
    assert "0.812" in page
    for absent in ("AUROC", "absolute error", "● validation", "faithful", "Mistakes", "Teacher"):
        assert absent not in page


def test_a_report_on_a_teachers_labels_never_says_accuracy():
    metrics = {key.replace("accuracy", "agreement"): value for key, value in BARE.metrics.items()}
    metrics |= {"teacher/megabytes": 268.0, "student/megabytes": 4.2}
    page = run_page(replace(BARE, metrics=metrics, history=[{"epoch": 1, "val/agreement": 0.9}]))
    assert "Test agreement with the teacher" in page and "accuracy" not in page.lower()
    assert "<td>268.0</td>" in page


def test_every_text_in_a_report_is_escaped():
    texts = {"name": MARKUP, "config": MARKUP, "notes": [MARKUP], "labels": [MARKUP, "b"]}
    assert "<script" not in run_page(replace(BARE, examples=[REVIEW], mistakes=[REVIEW], **texts))


def test_curves_skip_values_that_are_not_finite():
    history = [{"epoch": 1, "train/loss": 0.5}, {"epoch": 2, "train/loss": math.inf}]
    assert run_page(replace(BARE, history=history)).count("<circle") == 1


def test_a_hundred_classes_name_their_largest_confusions():
    confusion = [[50 if row == column else 1 for column in range(100)] for row in range(100)]
    confusion[7][3] = 20
    page = run_page(replace(BARE, labels=[f"c{i}" for i in range(100)], confusion=confusion))
    assert "<td>c7 → c3</td><td>20</td>" in page
    assert len(page) < 250_000


def test_legend_matches_the_kind_of_weights():
    assert "not always why" in explanation_page([REVIEW])
    assert ">away from &lt;script" in explanation_page([replace(REVIEW, signed=True)])


@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [0.31, 0.69], [0.7, 0.9], [3e-9, 4e6]])
def test_axis_covers_its_values_with_a_few_ticks(values):
    axis = Axis.over(values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.at(value, 0, 100) <= 100 for value in values)
