import csv

import numpy as np
import pytest
from scipy.special import softmax

from lightning_attnsent import Predictor, UserError
from lightning_attnsent.checkpoint import Facts
from lightning_attnsent.inference.shares import estimate_shares
from lightning_attnsent.inference.summarizing import summarize_file
from lightning_attnsent.reporting.summary import summary_page

TRAINED = np.array([0.6, 0.25, 0.15])
ENDINGS = ["today", "again", "at noon", "on sunday", "last week", "in town", "with us", "here"]


def simulated(rng, shares, rows):
    """Classes, and their exact probabilities under the training shares, from a noisy signal."""
    targets = rng.choice(3, rows, p=shares)
    signal = 1.8 * np.eye(3)[targets] + rng.normal(size=(rows, 3))
    return targets, softmax(1.8 * signal + np.log(TRAINED), axis=1)


@pytest.mark.parametrize("rows", [10, 300, 5000])
def test_intervals_cover_a_changed_mix_although_calibration_saw_few_rows(rows):
    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(80):
        val_targets, val = simulated(rng, TRAINED, 400)
        correction = np.ones(3)  # as calibration does, match the validation rows' shares
        for _ in range(20):
            calibrated = softmax(np.log(val * correction), axis=1)
            correction *= np.bincount(val_targets) / calibrated.sum(axis=0)
        facts = Facts(class_rows=[600, 250, 150], val_probabilities=calibrated.tolist())
        shares = rng.dirichlet([3, 3, 3])
        probabilities = softmax(np.log(simulated(rng, shares, rows)[1] * correction), axis=1)
        _, low, high = estimate_shares(probabilities, facts)
        covered.append((low <= shares) & (shares <= high))
        widths.append(high - low)
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < 0.12 + 2 / rows**0.5


def test_shares_follow_the_file_and_not_the_training_data():
    probabilities = simulated(np.random.default_rng(0), [0.1, 0.2, 0.7], 20_000)[1]
    found = estimate_shares(probabilities, Facts(class_rows=[600, 250, 150])).share
    np.testing.assert_allclose(found, [0.1, 0.2, 0.7], atol=0.015)
    assert probabilities.mean(axis=0)[2] < 0.6


@pytest.fixture(scope="module")
def predictor(trained):
    """Its probabilities depend on two words alone, so the right summary is known."""
    predictor = Predictor.load(trained)

    def probabilities(texts):
        logits = [[4 * ("Rude" in text), 4 * ("great" in text)] for text in texts]
        return softmax(np.reshape(logits, (-1, 2)), axis=1)

    predictor.probabilities = probabilities
    return predictor


@pytest.fixture
def reviews(tmp_path):
    rows = [(f"@shop Rude staff, {end}", "<b>north", "2024-01-31") for end in ENDINGS * 25]
    rows += [(f"{end}: great food!", "south", "2024-02-01 10:00") for end in ENDINGS]
    with (tmp_path / "reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "shop", "day"), *rows, (" ", "south", "")])
    return tmp_path / "reviews.csv"


def test_each_group_gets_its_shares_and_whole_phrases_with_their_counts(predictor, reviews):
    summary = summarize_file(predictor, reviews, by="shop")
    assert (summary.rows, summary.notes) == (208, ["Rows left out (no text): 1."])
    north, south = summary.groups["<b>north"].classes, summary.groups["south"].classes
    assert north["negative"].share > 0.9 and south["positive"].share > 0.8
    rude, great = north["negative"].phrases[0], summary.classes["positive"].phrases[0]
    assert (rude.phrase, rude.texts) == ("rude staff", 200)
    assert (great.phrase, great.texts) == ("great food", 8) and "great food" in great.example
    page = summary_page(summary, predictor.explain)
    assert "&lt;b&gt;north" in page and "<b>north" not in page and ">great</span>" in page


def test_a_sample_keeps_a_small_month_whole_and_scales_the_counts(predictor, reviews, monkeypatch):
    monkeypatch.setattr("lightning_attnsent.inference.streaming.BLOCK_ROWS", 16)
    monkeypatch.setattr("lightning_attnsent.inference.summarizing.SAMPLE_TEXTS", 30)
    summary = summarize_file(predictor, reviews, by="day")
    assert {name: part.rows for name, part in summary.groups.items()} == {
        "2024-01": 200,
        "2024-02": 8,
    }
    assert [found.phrases[0].texts for found in summary.classes.values()] == [200, 8]
    assert "estimated from 30 texts" in summary.notes[-1]


@pytest.mark.parametrize("text", ["great", "...", "好"])
def test_one_text_gives_a_wide_interval_also_with_a_released_model(predictor, tmp_path, text):
    (tmp_path / "one.csv").write_text(f"text\n{text}\n", "utf-8")
    for facts in (predictor.facts, Facts()):
        model = Predictor(predictor.network, predictor.tokenizer, predictor.labels, facts)
        found = summarize_file(model, tmp_path / "one.csv").classes["positive"]
        assert found.high - found.low > 0.5 and found.phrases == []


def test_a_wrong_column_or_no_text_is_refused(predictor, reviews, monkeypatch):
    with pytest.raises(UserError, match="--by"):
        summarize_file(predictor, reviews, by="city")
    monkeypatch.setattr("lightning_attnsent.inference.summarizing.MAX_GROUPS", 5)
    with pytest.raises(UserError, match="over 5 values"):
        summarize_file(predictor, reviews, by="text")
    reviews.write_text("id,text\n1,\n")
    with pytest.raises(UserError, match="holds no text"):
        summarize_file(predictor, reviews)
