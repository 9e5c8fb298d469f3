import logging
import os
import pickle
import runpy
import signal
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from lightning_attnsent import Predictor, SentimentClassifier, UserError

ROOT = Path(__file__).parents[1]
QUICK = ["embedding=learned", "embedding.size=8", "encoder.hidden_size=8", "optimizer.lr=0.05"]
QUICK += ["trainer.max_epochs=4", "data.batch_size=6"]
CUES = ["awful", "fine", "superb"]
TEXTS = [f"dish {i} was {CUES[i % 3]}" for i in range(90)]


def labelled(classes):
    return [classes[i % 3] for i in range(len(TEXTS))]


@pytest.fixture(scope="module")
def model():
    return SentimentClassifier(QUICK).fit(TEXTS, labelled(["10", "9", "-1"]))


def test_the_estimator_and_the_command_line_train_the_same_model(train, tmp_path):
    frame = pd.read_csv(ROOT / "data/sample.csv")[:300]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    options = ["seed=3", "trainer.max_epochs=2", "data.split.test_fraction=0", "logger=none"]
    run = train("data=file", f"data.path={tmp_path}/rows.csv", *options, tiny=[])
    model = SentimentClassifier(["trainer.max_epochs=2"], seed=3).fit(frame["text"], frame["label"])
    model.save(tmp_path / "model.ckpt")
    networks = [Predictor.load(path).network for path in (run, tmp_path / "model.ckpt")]
    torch.testing.assert_close(*(network.state_dict() for network in networks), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("column", "classes"),
    [
        (list, [10, 9, -1]),
        (np.array, [0.5, 1.0, 4.5]),
        (pd.Series, [True, False, False]),
        (pl.Series, ["b", "a", "c"]),
        (lambda values: pd.Series(values, dtype="category"), ["x", "y", "z"]),
    ],
)
def test_labels_come_back_in_their_own_type(column, classes):
    model = SentimentClassifier(QUICK).fit(column(TEXTS), column(labelled(classes)))
    found = model.predict(column(TEXTS[:3])).tolist()
    assert found == classes and type(found[0]) is type(classes[0])
    assert model.classes_.tolist() == sorted(set(classes))


def test_probabilities_are_in_the_order_of_the_sorted_classes(model):
    assert model.classes_.tolist() == ["-1", "10", "9"]
    assert model.classes_[model.predict_proba(TEXTS[:3]).argmax(1)].tolist() == ["10", "9", "-1"]


def test_a_pickled_model_predicts_and_explains_the_same(model):
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert copy.explain("was superb") == model.explain("was superb")


def test_it_works_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(FunctionTransformer(lambda f: f["text"]), SentimentClassifier(QUICK))
    frame, labels = pd.DataFrame({"text": TEXTS, "shop": 1}), labelled([0, 1, 2])
    found = cross_val_predict(pipeline, frame, labels, cv=2, method="predict_proba")
    assert (found.argmax(axis=1) == labels).mean() > 0.9


def test_a_parallel_grid_search_finds_the_setting_that_learns():
    grid = {"overrides": [[*QUICK, "optimizer.lr=0"], QUICK]}
    search = GridSearchCV(SentimentClassifier(), grid, scoring="neg_log_loss", cv=2, n_jobs=2)
    assert search.fit(TEXTS, labelled(CUES)).best_params_ == {"overrides": QUICK}


def test_fitting_leaves_its_host_as_it_was(tmp_path, monkeypatch, capfd):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        level = logging.getLogger("pytorch_lightning").level
        config = hydra.compose("host")
        return dict(os.environ), handlers, level, torch.get_rng_state().tolist(), config

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ATTNSENT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(logging.getLogger("lightning_attnsent"), "handlers", [])
    (tmp_path / "host.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.2"):
        before = state()
        SentimentClassifier(QUICK).fit(TEXTS, labelled(CUES))
        assert state() == before and hydra.version.getbase().minor == 2
    assert [path.name for path in tmp_path.iterdir()] == ["host.yaml"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("override", ["data.path=a.csv", "logger=wandb", "attention=luong"])
def test_an_override_that_cannot_apply_is_named(override):
    with pytest.raises(UserError, match=override.partition("=")[0]):
        SentimentClassifier([override]).fit(TEXTS, labelled(CUES))


# scikit-learn's checks make up numbers, which are written out as texts for them.
class OnNumbers(SentimentClassifier):
    def fit(self, X, y):
        return super().fit(self.spelled(X), y)

    def predict(self, X):
        return super().predict(self.spelled(X))

    def predict_proba(self, X):
        return super().predict_proba(self.spelled(X))

    @staticmethod
    def spelled(X):
        return [" ".join(f"{value:.3f}" for value in row) for row in np.asarray(X)]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = False, True
        return tags


CHECKS = """estimator_cloneable estimator_tags_renamed valid_tag_types estimator_repr mixin_order
no_attributes_set_in_init do_not_raise_errors_in_init_or_set_params get_params_invariance set_params
parameters_default_constructible fit_score_takes_y estimators_overwrite_params
dont_overwrite_parameters estimators_fit_returns_self estimators_unfitted estimators_pickle
pipeline_consistency methods_sample_order_invariance methods_subset_invariance dict_unchanged
fit_idempotent fit_check_is_fitted requires_y_none supervised_y_2d"""


@pytest.mark.parametrize("check", CHECKS.split())
def test_scikit_learns_check_passes(check):
    estimator = OnNumbers((*QUICK[:3], "trainer.max_epochs=1"))
    getattr(estimator_checks, f"check_{check}")("SentimentClassifier", estimator)


def test_the_example_goes_from_a_data_frame_to_an_explained_prediction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(ROOT / "docs/examples/from_dataframe.py"))
    assert names["model"].score(names["test"]["text"], names["test"]["label"]) > 0.65
    assert "bland" in names["explanation"]._repr_html_()
    assert Predictor.load("model.ckpt").predict("Great food")[0].label == "positive"


def test_half_an_emoji_can_be_trained_on():
    texts = [f"{text} \ud83d" for text in TEXTS]
    assert SentimentClassifier(QUICK).fit(texts, labelled(CUES)).score(texts, labelled(CUES)) == 1
