"""Finding wrong labels: every row is scored by models that were trained without it."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from rich.progress import track
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.labelled import LabelledTable
from lightning_attnsent.data.sources import InMemory
from lightning_attnsent.data.splits import Rows, assign_folds, copy_keys
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.streaming import console, with_columns
from lightning_attnsent.nn import Embedding, real_tokens
from lightning_attnsent.tables.columns import Column
from lightning_attnsent.tables.reader import open_table
from lightning_attnsent.tables.writers import check_output, write_rows
from lightning_attnsent.training.fit import fit, load_data
from lightning_attnsent.training.settings import Settings

Scores = npt.NDArray[np.float64]  # (rows, classes)

ADDED_COLUMNS = {  # with their types in Parquet
    "suggested_label": None,
    "suggested_probability": "float64",
    "label_probability": "float64",
    "row": "int64",
}
_LINEAR_FOLDS = 15  # more than for the networks, as such a model trains in a moment
_MIN_BATCHES = 40  # in an epoch; a small file gets smaller batches, or it would have too few steps


def audit_file(
    settings: Settings,
    source: Path,
    output: Path | None,
    text_column: Column = None,
    label_column: Column = None,
    label_map: dict[Any, Any] | None = None,
    encoding: str | None = None,
) -> None:
    """Write the rows of `source`, least likely label first, and those without a label last."""
    check_output(output, source)
    with open_table(source, (text_column, label_column), encoding) as opened:
        found = LabelledTable(opened, source, text_column, label_column, label_map)
        table = found.table
        rows = dict(enumerate(table.rows, 1))
        table.rows = iter(rows.values())
        data = found.read()
    console.print(*data.notes, sep="\n")
    for reason, count in data.skipped.items():
        console.print(f"Rows not audited ({reason}): {count:,}.")

    labels, targets = np.unique(data.labels, return_inverse=True)
    probabilities = held_out_probabilities(settings, data.texts, targets)
    suggested, of_label = probabilities.argmax(1), probabilities[np.arange(len(targets)), targets]
    added: dict[int, list[Any]] = {
        data.rows[i]: [
            str(labels[suggested[i]]),
            *np.round([probabilities[i].max(), of_label[i]], 6).tolist(),
        ]
        for i in np.argsort(of_label, kind="stable")
    }
    added |= {number: [None] * 3 for number in rows if number not in added}
    names, types = with_columns(table, ADDED_COLUMNS)
    write_rows(output, names, ([*rows[n], *cells, n] for n, cells in added.items()), types)
    console.print(
        f"Audited {len(targets):,} rows. The models would give another label to "
        f"{(suggested != targets).sum():,}. The likeliest mistakes come first."
    )


def held_out_probabilities(settings: Settings, texts: list[str], targets: Rows) -> Scores:
    """Each class's probability for each text, from models that saw neither it nor a copy of it.

    A class with a single text cannot be learned without that text, and gets the probability 0.
    """
    keys = copy_keys(texts)
    distinct = np.bincount(targets[np.unique(keys, return_index=True)[1]])
    learned = np.flatnonzero(distinct > 1)
    if len(learned) < 2:
        raise UserError("An audit needs two classes with several texts each. Check the labels.")
    # Rows of such a class pass for the commonest one, so that they fall into a fold too.
    stand_ins = np.where(np.isin(targets, learned), targets, distinct.argmax())
    classes = np.searchsorted(learned, stand_ins)
    folds = assign_folds(keys, classes, _LINEAR_FOLDS, settings.seed + 1)
    scores = [*_network_scores(settings, texts, classes), _ngram_scores(texts, classes, folds)]
    probabilities = np.zeros((len(texts), targets.max() + 1))
    probabilities[:, learned] = _combined(np.stack(scores), classes)
    return probabilities


def _network_scores(settings: Settings, texts: list[str], targets: Rows) -> list[Scores]:
    """From each fold's network, and from a linear model on the mean of its token vectors."""
    settings = settings.model_copy(deep=True)
    settings.data.batch_size = min(settings.data.batch_size, max(4, len(texts) // _MIN_BATCHES))
    is_target = np.eye(targets.max() + 1)[targets]
    of_network, of_vectors = np.zeros_like(is_target), np.zeros_like(is_target)
    folds = range(settings.data.split["folds"] or 1)  # without folds, the splitter says so
    hidden = not console.is_terminal
    for fold in track(folds, "Training", console=console, transient=True, disable=hidden):
        settings.data.split["fold"] = fold
        data = load_data(settings, InMemory(texts, targets.tolist()))
        fitted, train, test = fit(settings, data), data.splits.train, data.splits.test
        of_network[test] = np.log(fitted.outcome(data, test).probabilities + 1e-9)
        vectors = _mean_vectors(fitted.model.network.embedding, data)
        of_vectors[test] = Ridge(2).fit(vectors[train], is_target[train]).predict(vectors[test])
    return [of_network, of_vectors]


@torch.no_grad()
def _mean_vectors(embedding: Embedding, data: SentimentData) -> Scores:
    """(rows, size), each of length 1."""
    sums = torch.zeros(len(data.splits.texts), embedding.output_size)
    for batch in data.loader(np.arange(len(sums))):
        real = real_tokens(batch.lengths, batch.tokens.shape[1])
        sums[batch.rows] = (embedding(batch.tokens, batch.lengths).dense() * real[..., None]).sum(1)
    return normalize(sums.double().numpy())


def _ngram_scores(texts: list[str], targets: Rows, folds: Rows) -> Scores:
    """From a linear model on words and characters, whose mistakes differ from the network's."""
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|\S", sublinear_tf=True)
    characters = TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(1, 5),
        preprocessor=lambda text: text[:1000].lower(),  # whole reviews would take gigabytes
        sublinear_tf=True,
        min_df=2,
    )
    scores = cross_val_predict(
        LinearSVC(C=0.15, dual=True, tol=0.1, random_state=0),
        make_union(words, characters).fit_transform(texts),
        targets,
        cv=PredefinedSplit(folds),
        method="decision_function",
    )
    return np.c_[-scores, scores] if scores.ndim == 1 else scores


def _combined(scores: Scores, targets: Rows) -> Scores:
    """softmax(Σ weight · scores + bias), with the weights and bias that fit the labels best.

    `scores` is (models, rows, classes).
    """
    models, rows, classes = scores.shape
    is_target = np.eye(classes)[targets]

    def logs(point: Scores) -> Scores:
        return log_softmax(np.tensordot(point[:models], scores, 1) + point[models:], axis=1)

    def loss_and_gradient(point: Scores) -> tuple[float, Scores]:
        found = logs(point)
        errors = np.exp(found) - is_target
        gradient = np.r_[(errors * scores).sum(axis=(1, 2)), errors.sum(axis=0)]
        return -(found * is_target).sum() / rows, gradient / rows

    # A negative weight would fit small files, where a row's absence tilts the model against it.
    bounds = [(0, 10)] * models + [(None, None)] * classes
    best = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return np.exp(logs(best.x))
