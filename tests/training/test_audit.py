"""The audit puts wrong labels first, and loses no row or column."""

import csv

import pytest

from lightning_attnsent import UserError
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.training.audit import audit_file

WORDS = {"good": ["lovely", "tasty", "kind"], "bad": ["awful", "stale", "rude"]}
ROWS = [
    [f"{i:03}", f"Table {i} was {WORDS[label][i % 3]}", label]
    for i, label in enumerate(["good", "bad"] * 40)
]


@pytest.fixture(scope="module")
def settings():
    small = ["embedding=learned", "embedding.size=8", "encoder.hidden_size=8", "trainer=cpu"]
    return compose_settings(["experiment=audit", "data.split.folds=2", *small])


def save(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "label"], *rows])
    return path


def test_wrong_labels_come_first_and_every_row_is_kept(settings, tmp_path):
    copies = [["copy", "The waiter was rude", "good"]] * 6  # they must not vouch for each other
    odd = [["none", "No verdict", ""], ["typo", "So tasty", "godo"], ["flip", "So lovely", "bad"]]
    rows = [*odd, *ROWS, *copies]
    audit_file(settings, save(tmp_path / "in.csv", rows), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        found = list(csv.DictReader(file))
    first = {(row["id"], row["suggested_label"]) for row in found[:8]}
    assert first == {("typo", "good"), ("flip", "good"), ("copy", "bad")}
    assert all(float(r["suggested_probability"]) > float(r["label_probability"]) for r in found[:8])
    assert (found[-1]["id"], found[-1]["suggested_label"]) == ("none", "")
    found.sort(key=lambda row: int(row["row"]))
    assert [[row["id"], row["text"], row["label"]] for row in found] == rows


@pytest.mark.parametrize(
    ("rows", "output", "reason"),
    [(ROWS, "in.csv", "is the input"), (ROWS, "out.pdf", "ends in"), (ROWS[:3], "o.csv", "two")],
)
def test_what_cannot_work_is_refused_before_training(settings, tmp_path, rows, output, reason):
    with pytest.raises(UserError, match=reason):
        audit_file(settings, save(tmp_path / "in.csv", rows), tmp_path / output)
