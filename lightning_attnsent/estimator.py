"""Training and prediction from Python, as a scikit-learn classifier."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt
from pytorch_lightning.loggers import Logger
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from lightning_attnsent.data.sources import InMemory
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.results import Explanation, Method
from lightning_attnsent.inference.texts import as_texts
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.integrations.ranks import fit_on_devices
from lightning_attnsent.tables.reader import describe_skipped
from lightning_attnsent.training.fit import load_data
from lightning_attnsent.training.settings import Settings

log = logging.getLogger(__name__)


class SentimentClassifier(ClassifierMixin, BaseEstimator):
    """Trains what `attnsent train data=file` trains, on texts and labels in memory.

    `overrides` are those of the command line, such as `["attention=luong_dot"]`. No test rows are
    held out, but validation rows are, to stop the training and to calibrate.

    After `fit`, `classes_` holds the labels and `history_` a row of scores for each epoch.
    """

    def __init__(self, overrides: Sequence[str] = (), seed: int | None = None) -> None:
        self.overrides = overrides
        self.seed = seed

    def fit(
        self,
        X: Iterable[str],
        y: Any = None,
        unlabelled: Iterable[str] = (),
        logger: Logger | None = None,
    ) -> Self:
        """Learn the labels `y` of the texts `X`. With `teacher=` among the overrides, also learn
        from the `unlabelled` texts and from those whose label is missing, and `y` is optional."""
        settings, texts, extra = self._settings(), as_texts(X), as_texts(unlabelled)
        if y is None and settings.teacher is None:
            raise ValueError("Training requires y to be passed, but the target y is None.")
        if y is None:
            texts, extra, y = [], texts + extra, []
        labels = column_or_1d(np.asarray(y, dtype=object), warn=True).tolist()
        check_consistent_length(texts, labels)
        names = ["" if label is None else str(label).strip() for label in labels]
        data = load_data(settings, InMemory(texts, names, extra))
        for line in describe_skipped(data.corpus.train.skipped):
            log.warning(line)
        self.model_, self.history_ = fit_on_devices(settings, data, logger=logger)

        card, as_given = self.model_.card, dict(zip(names, labels, strict=True))
        classes = np.array([as_given.get(name, name) for name in card.labels])
        self._order = classes.argsort()  # scikit-learn wants the classes sorted
        self.classes_ = classes[self._order]
        self._predictor = Predictor(self.model_.network, data.tokenizer, card.labels, card.facts)
        return self

    def predict_proba(self, X: Iterable[str]) -> npt.NDArray[np.float64]:
        """Calibrated probabilities (texts, classes), in the order of `classes_`."""
        check_is_fitted(self)
        probabilities = self._predictor.probabilities(X)[:, self._order].astype(float)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Iterable[str]) -> npt.NDArray[Any]:
        """A label for each text, of the type that `fit` was given."""
        check_is_fitted(self)
        decided = self._predictor.decide(self._predictor.probabilities(X))
        return self.classes_[self._order.argsort()[decided]]

    def explain(self, text: str, method: Method | str = Method.DELETION) -> Explanation:
        """How much each word spoke for or against the prediction. A notebook shows a heatmap."""
        check_is_fitted(self)
        return self._predictor.explain(text, method)

    def save(self, path: str | Path) -> None:
        """Write a checkpoint for `Predictor.load` and for every `attnsent` command."""
        check_is_fitted(self)
        self.model_.save(Path(path).expanduser())

    def _settings(self) -> Settings:
        given = [self.overrides] if isinstance(self.overrides, str) else self.overrides
        seed = [] if self.seed is None else [f"seed={self.seed}"]
        own = ["data=file", "data.split.test_fraction=0", "logger=none", *seed]
        settings = compose_settings([*own, *given])
        about_files = {f"data.{k}": v for k, v in (settings.data.model_extra or {}).items()}
        unused = about_files | {"logger": settings.logger.backend, "resume": settings.resume}
        if key := next((key for key, value in unused.items() if value), None):
            raise UserError(
                f"{key} is for the command line. Drop it from the overrides, and give fit() the "
                "texts, the labels, any unlabelled texts and any Lightning logger."
            )
        return settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags
