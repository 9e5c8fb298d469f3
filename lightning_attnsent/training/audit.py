"""Finding wrong labels: every row is scored by models that were trained without it."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from rich.progress import track
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from lightning_attnsent.data.labelled import LabelledTable
from lightning_attnsent.data.sources import InMemory
from lightning_attnsent.data.splits import Rows, assign_folds, copy_keys
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.streaming import console
from lightning_attnsent.tables.columns import Column, distinct_names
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
_LINEAR_FOLDS = (
    15  # the more, the more rows each model learns from; one takes a fraction of a second
)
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
    write_rows(
        output,
        table.names + distinct_names([*table.names, *ADDED_COLUMNS])[len(table.names) :],
        ([*rows[number], *cells, number] for number, cells in added.items()),
        [*(table.types or [None] * len(table.names)), *ADDED_COLUMNS.values()],
    )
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
    network = _network_scores(settings, texts, classes)
    folds = assign_folds(keys, classes, _LINEAR_FOLDS, settings.seed + 1)
    probabilities = np.zeros((len(texts), targets.max() + 1))
    probabilities[:, learned] = _combined(network, _linear_scores(texts, classes, folds), classes)
    return probabilities


def _network_scores(settings: Settings, texts: list[str], targets: Rows) -> Scores:
    settings = settings.model_copy(deep=True)
    settings.data.batch_size = min(settings.data.batch_size, max(4, len(texts) // _MIN_BATCHES))
    scores = np.zeros((len(texts), targets.max() + 1))
    folds = range(settings.data.split["folds"] or 1)  # without folds, the splitter says so
    for fold in track(folds, "Training a model for each fold", console=console, transient=True):
        settings.data.split["fold"] = fold
        data = load_data(settings, InMemory(texts, targets.tolist()))
        outcome = fit(settings, data).outcome(data, data.splits.test)
        scores[data.splits.test] = np.log(outcome.probabilities + 1e-9)
    return scores


def _linear_scores(texts: list[str], targets: Rows, folds: Rows) -> Scores:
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


def _combined(network: Scores, linear: Scores, targets: Rows) -> Scores:
    """softmax(a · network + b · linear + bias), with the a, b and bias that fit the labels best."""
    is_target = np.eye(network.shape[1])[targets]

    def logs(point: Scores) -> Scores:
        return log_softmax(point[0] * network + point[1] * linear + point[2:], axis=1)

    def loss_and_gradient(point: Scores) -> tuple[float, Scores]:
        found = logs(point)
        errors = np.exp(found) - is_target
        gradient = np.r_[(errors * network).sum(), (errors * linear).sum(), errors.sum(axis=0)]
        return -(found * is_target).sum() / len(targets), gradient / len(targets)

    # A negative weight would fit small files, where a row's absence tilts the model against it.
    bounds = [(0, 10)] * 2 + [(None, None)] * network.shape[1]
    best = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return np.exp(logs(best.x))
