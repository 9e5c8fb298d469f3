import csv
import json
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_attnsent import Predictor, UserError
from lightning_attnsent.checkpoint import FORMAT, load_model
from lightning_attnsent.inference.faithfulness import faithfulness
from lightning_attnsent.inference.results import Method
from lightning_attnsent.nn import Embedded
from lightning_attnsent.tables.writers import read_back

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEXT = "The <script> food wasn't great 好 😍"


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor.load(trained)


@pytest.mark.parametrize("name", ["format1", "format1-evidence"])
def test_a_checkpoint_of_format_1_gives_its_recorded_predictions(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_bytes())
    for fast in (True, False):
        found = Predictor.load(FIXTURES / f"{name}.ckpt", fast=fast).predict(list(expected))
        assert [p.probabilities for p in found] == [
            pytest.approx(p, abs=1e-5) for p in expected.values()
        ]


def test_one_moved_file_predicts_the_same(trained, predictor, tmp_path):
    moved = shutil.copy(trained / "checkpoints/best.ckpt", tmp_path / "model.bin")
    assert Predictor.load(moved).predict([TEXT]) == predictor.predict([TEXT])


def test_odd_texts_each_get_one_flagged_row_as_they_would_alone(predictor):
    texts = ["great", "", "qqq zzz", "bad " * 100_000, " \n", "great \ud83d"]
    found = predictor.predict(texts)
    assert [p.flag for p in found] == ["", "empty", "unknown words", "truncated", "empty", ""]
    alone = [predictor.predict(text)[0].confidence for text in texts]
    assert [p.confidence for p in found] == pytest.approx(alone, abs=1e-5)
    assert predictor.predict([]) == []
    with pytest.raises(UserError, match="Text 1 is nan"):
        predictor.predict(["good", float("nan")])


@pytest.mark.parametrize("method", Method)
def test_explanations_cover_the_words_as_typed_in_any_batch(predictor, method):
    alone = predictor.explain(TEXT, method)
    _, empty, together = predictor.explain_all(["bad " * 30, "", TEXT], method)
    assert "".join(TEXT[start:end] for start, end, _ in alone.words) == TEXT.replace(" ", "")
    np.testing.assert_allclose(together.words, alone.words, atol=1e-4)
    assert empty.words == []


def log_odds(predictor, text, label):
    probability = predictor.predict(text)[0].probabilities[label]
    return np.log(probability / (1 - probability))


def test_leave_one_out_is_the_change_in_log_odds(predictor):
    found = predictor.explain("the food was great", "leave-one-out")
    whole, without = (
        log_odds(predictor, t, found.prediction.label) for t in (found.text, "the food was")
    )
    assert found.words[-1].weight == pytest.approx(whole - without, abs=1e-3)


@pytest.fixture(scope="module")
def three_classes(trained, predictor):
    """Random weights and n-gram evidence, under which a word's neighbours matter much."""
    card = replace(
        load_model(trained)[0], labels=["a", "b", "c"], evidence={"order": 3, "buckets": 997}
    )
    torch.manual_seed(0)
    network = card.build()
    network.evidence.ratios.random_(-30, 30)
    network.temperature.fill_(0.05)
    return Predictor(network, predictor.tokenizer, card.labels)


def weights(predictor, text, *method):
    return np.array([word.weight for word in predictor.explain(text, *method).words])


def test_the_default_weight_is_what_deleting_the_word_costs_among_many_classes(three_classes):
    words = ["great", "food", "and", "great", "staff", "but", "a", "bad", "chair"]
    label = three_classes.predict(" ".join(words))[0].label
    whole = log_odds(three_classes, " ".join(words), label)
    without = [" ".join(words[:i] + words[i + 1 :]) for i in range(len(words))]
    expected = [whole - log_odds(three_classes, text, label) for text in without]
    np.testing.assert_allclose(weights(three_classes, " ".join(words)), expected, atol=1e-3)


def test_the_default_agrees_with_deletion_in_a_text_too_long_to_delete_every_word(predictor):
    rows = csv.DictReader((FIXTURES.parents[1] / "data/sample.csv").read_text().splitlines())
    review = " ".join(row["text"] for row in islice(rows, 20))
    with torch.inference_mode():
        found = weights(predictor, review)
    exact = weights(predictor, review, "leave-one-out")
    assert 0.1 < np.isclose(found, exact, atol=1e-5, rtol=0).mean() < 0.9
    assert (found[np.argsort(exact)[:10]] < 0).all()
    assert np.corrcoef(found, exact)[0, 1] > 0.9


def test_integrated_gradients_add_up_to_the_change_from_zero_vectors(predictor):
    network, found = predictor.network, predictor.explain("great food and friendly staff")
    zeros = Embedded(torch.zeros(1, 5, network.embedding.output_size))
    start = network.probabilities(network.classify(zeros, torch.tensor([5])).logits)[0, 1].logit()
    assert weights(predictor, found.text, "integrated-gradients").sum() == pytest.approx(
        log_odds(predictor, found.text, "positive") - start.item(), abs=0.01
    )


def test_a_favoured_class_is_predicted_and_explained_with_its_true_probability(trained, predictor):
    favouring = Predictor.load(trained)
    favouring.network.decision_weights[0] = 1e6
    usual, found = predictor.explain("great food"), favouring.explain("great food")
    assert (usual.prediction.label, found.prediction.label) == ("positive", "negative")
    assert found.prediction.confidence == usual.prediction.probabilities["negative"]
    assert found.words[0].weight == pytest.approx(-usual.words[0].weight, abs=1e-5)


def test_a_frames_cells_are_classified_and_not_its_name(predictor):
    texts = ["great food", "rude staff"]
    assert predictor.predict(pd.DataFrame({"text": texts})) == predictor.predict(texts)


def test_a_notebook_shows_the_heatmap(predictor):
    shown = predictor.explain("great <b>")._repr_html_()
    assert ">great</span>" in shown and "<b>" not in shown


@pytest.mark.parametrize("method", [m for m in Method if m is not Method.ATTENTION])
def test_signed_methods_find_the_words_that_matter(trained, predictor, method):
    (texts,) = read_back(trained / "predictions.csv", "text")
    found = faithfulness(predictor, texts, method)
    assert found["comprehensiveness"] > 2 * abs(found["comprehensiveness_random"])
    assert found["sufficiency"] < found["sufficiency_random"]


def edited(trained, tmp_path, **changes):
    checkpoint = torch.load(trained / "checkpoints/best.ckpt", weights_only=True)
    checkpoint["attnsent"] |= changes
    torch.save(checkpoint, tmp_path / "edited.ckpt")
    return tmp_path / "edited.ckpt"


def test_missing_damaged_and_newer_checkpoints_get_a_clear_message(trained, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((trained / "checkpoints/best.ckpt").read_bytes()[:999])
    cases = {
        tmp_path: "no checkpoint",
        tmp_path / "cut.ckpt": "damaged",
        edited(trained, tmp_path, format=FORMAT + 1): "Upgrade",
    }
    for path, message in cases.items():
        with pytest.raises(UserError, match=message):
            Predictor.load(path)


def test_a_foreign_class_is_not_even_imported_unless_allowed(trained, tmp_path, monkeypatch):
    (tmp_path / "foreign.py").write_text(
        "from lightning_attnsent.nn import Bahdanau\nopen(__file__ + '.ran', 'w').close()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for target in ("lightning_attnsent.nn.attention.torch.load", "foreign.Bahdanau"):
        path = edited(trained, tmp_path, attention={"_target_": target})
        with pytest.raises(UserError, match=f"--allow {target}"):
            Predictor.load(path)
    assert not (tmp_path / "foreign.py.ran").exists()
    assert Predictor.load(path, allow=["foreign.Bahdanau"]).predict("great")[0].label == "positive"
