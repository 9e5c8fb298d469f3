"""What a run's report shows."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.description import describe
from lightning_attnsent.data.splits import Rows, Splits, sample
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.results import Explanation, Method
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.reporting.pages import RunReport, class_order
from lightning_attnsent.runs.results import Results
from lightning_attnsent.training.fit import Fitted
from lightning_attnsent.training.settings import Report

_MISTAKES = 8  # shared out between the kinds of confusion, each of which gets at least one
_KINDS_OF_MISTAKE = 20  # at most; five classes can be confused in this many ways
_READABLE = 60  # tokens


def readable(data: SentimentData, rows: Rows, count: int) -> Rows:
    """A fixed choice among `rows`, of texts short enough to take in where there are such."""
    rows = sample(rows)
    return rows[np.argsort(data.tokens.lengths[rows].clip(_READABLE), kind="stable")[:count]]


def explained(
    predictor: Predictor, splits: Splits, rows: Rows, attention: bool
) -> list[Explanation]:
    """The default heatmaps, or those of the attention if asked for and the model has any."""
    texts = [splits.texts[row] for row in rows]
    if attention and predictor.network.attends:
        found = predictor.explain_all(texts, Method.ATTENTION)
    else:
        found = predictor.explain_all(texts)
    return [
        replace(e, true_label=splits.labels[t])
        for e, t in zip(found, splits.targets[rows], strict=True)
    ]


def build_report(
    results: Results,
    fitted: Fitted,
    predictor: Predictor,
    data: SentimentData,
    options: Report,
    name: str,
    config: str,
) -> RunReport:
    splits, rows, outcome = data.splits, results.rows, results.outcome
    mistakes = rows[gravest_mistakes(outcome)]
    order = class_order(splits.labels)
    return RunReport(
        name=name,
        metrics=results.metrics,
        history=fitted.history,
        labels=[splits.labels[target] for target in order],
        confusion=outcome.confusion[np.ix_(order, order)].tolist(),
        examples=explained(
            predictor, splits, readable(data, rows, options.examples), attention=True
        ),
        mistakes=explained(predictor, splits, mistakes, attention=False),
        notes=_warnings(results) + data.corpus.caveats,
        config=config,
        part=results.part,
        data_notes=describe(data),
    )


def gravest_mistakes(outcome: Outcome) -> list[int]:
    """Positions of wrong predictions: the surest few of each kind of confusion.

    The gravest come first: those furthest from the truth if the classes are ordered, then those
    that the model was surest of.
    """
    targets, predicted, distance = outcome.targets, outcome.predicted, outcome.distances()
    confidence = outcome.probabilities[np.arange(len(targets)), predicted]
    wrong = np.flatnonzero(predicted != targets).tolist()
    wrong.sort(key=lambda row: (-distance[row], -confidence[row]))
    kinds = defaultdict(list)
    for row in wrong:
        kinds[targets[row], predicted[row]].append(row)
    each = max(1, _MISTAKES // max(len(kinds), 1))
    return [row for rows in list(kinds.values())[:_KINDS_OF_MISTAKE] for row in rows[:each]]


def _warnings(results: Results) -> list[str]:
    if results.part == "train":
        return ["No rows were held out, so these scores say nothing about new texts."]
    if f"{results.part}/accuracy" not in results.metrics:
        return [
            "Here a text's true label is only the teacher's prediction, so a mistake may be the "
            "teacher's. To measure accuracy, give labelled rows with data.test_path."
        ]
    majority = results.metrics[f"{results.part}/majority_accuracy"]
    if results.metrics[f"{results.part}/accuracy_low"] > majority:
        return []
    return [
        f"This model's accuracy is not clearly better than always naming the majority class "
        f"({majority:.1%}). With unequal classes, judge it by macro-F1; otherwise add rows."
    ]
