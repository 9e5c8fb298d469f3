import numpy as np
import pytest
from scipy.special import softmax

from lightning_attnsent import SentimentClassifier
from lightning_attnsent.training.calibration import fit_calibration


def test_calibration_undoes_overconfidence_and_a_bias():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3)) * 2 + [2, 0, 0]
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = 3 * logits + [-4, 1, 0]
    temperature, bias = fit_calibration(distorted, targets, np.bincount(targets) / len(targets))
    assert temperature == pytest.approx(3, rel=0.05)
    assert np.abs(softmax(distorted / temperature + bias, 1) - softmax(logits, 1)).max() < 0.03


def test_a_few_rows_without_a_mistake_do_not_make_a_model_certain():
    logits = np.array([[0.0, 4.0], [0.0, -4.0]] * 5)
    temperature, bias = fit_calibration(logits, logits.argmax(axis=1), np.array([0.5, 0.5]))
    assert 0.8 < softmax(logits / temperature + bias, 1).max() < 0.97


@pytest.fixture(scope="module")
def one_in_a_hundred():
    """The rare class holds 70% of the rows with "strong", 20% of those with "weak" and no other."""
    rng = np.random.default_rng(0)
    cues = ["strong"] * 100 + ["weak"] * 150 + ["plain"] * 9750
    texts = [f"w{rng.integers(200)} {cue} w{rng.integers(200)}" for cue in cues]
    return texts, [1] * 70 + [0] * 30 + [1] * 30 + [0] * 9870


def test_a_rare_class_gets_its_true_probability_and_can_be_favoured(one_in_a_hundred):
    small = ["embedding=learned", "embedding.size=8", "encoder.hidden_size=8"]
    small += ["data.batch_size=128", "optimizer.lr=0.02", "trainer.max_epochs=4"]
    small += ["regularization.adversarial=0"]
    plain, favouring = (
        SentimentClassifier([*small, f"favour_rare_classes={favour}"]).fit(*one_in_a_hundred)
        for favour in (0, 1)
    )
    probes = [f"w{i} {cue} w{i + 50}" for cue in ("strong", "weak", "plain") for i in range(50)]
    rare = plain.predict_proba(probes)[:, 1].reshape(3, -1).mean(axis=1)
    assert rare == pytest.approx([0.7, 0.2, 0], abs=0.12) and rare[2] < 0.005
    np.testing.assert_array_equal(favouring.predict_proba(probes), plain.predict_proba(probes))
    named = [model.predict(probes).reshape(3, -1).mean(axis=1) for model in (plain, favouring)]
    assert np.round(named).tolist() == [[1, 0, 0], [1, 1, 0]]
