import json

import numpy as np

from lightning_attnsent.metrics import Outcome
from lightning_attnsent.reporting.pages import class_order, class_scores
from lightning_attnsent.reporting.run_report import gravest_mistakes


def outcome(labels, rows):
    """`rows` are the true class, the predicted class and the confidence."""
    targets, predicted, confidence = map(np.array, zip(*rows, strict=True))
    return Outcome(np.eye(len(labels))[predicted] * confidence[:, None], predicted, targets, labels)


def test_a_rare_grave_mistake_comes_before_many_sure_slight_ones():
    rows = [*((3, 4, 0.9 + i / 1000) for i in range(30)), (2, 0, 0.5), (0, 4, 0.3), (1, 1, 0.99)]
    assert gravest_mistakes(outcome(list("12345"), rows)) == [31, 30, 29, 28]


def test_without_an_order_the_surest_kind_of_mistake_comes_first():
    rows = [(0, 2, 0.5), (1, 0, 0.9), (0, 2, 0.6)]
    assert gravest_mistakes(outcome(["anger", "fear", "joy"], rows)) == [1, 2, 0]
    assert gravest_mistakes(outcome(["anger", "fear"], [(0, 0, 0.9)])) == []


def test_ordered_classes_are_shown_in_order():
    labels = ["negative", "positive", "very negative"]
    assert class_order(labels) == [2, 0, 1]
    scores = outcome(labels, [(0, 0, 1), (0, 1, 1), (2, 2, 1)]).class_scores()
    assert class_scores(scores, "") == [
        ("very negative", 1, 1, 1),
        ("negative", 1, 0.5, 2),
        ("positive", 0, 0, 0),
    ]


def test_an_untested_run_reports_on_validation_rows_and_repeats_what_was_cut(train, capsys):
    run = train("report.test=false", "data.max_tokens=3", "data.split.train_rows=200")
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "Validation accuracy" in page and "Test accuracy" not in page
    assert "Texts cut at data.max_tokens=3" in page and "stopped reading" in page
    own = json.loads((run / "metrics.json").read_text())["train/accuracy"]
    assert f"<title>{own:.3f}</title></rect>" in page
    printed = capsys.readouterr().out
    assert "Validation accuracy" in printed and "Test accuracy" not in printed
