"""What a run's report shows."""

from dataclasses import replace

import numpy as np

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.splits import Rows, Splits
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.results import Explanation, Method
from lightning_attnsent.reporting.pages import RunReport
from lightning_attnsent.runs.results import Results
from lightning_attnsent.training.fit import Fitted
from lightning_attnsent.training.settings import Report

_MISTAKES = 8
_READABLE = 60  # tokens


def readable(data: SentimentData, rows: Rows, count: int) -> Rows:
    """A fixed choice among `rows`, of texts short enough to take in where there are such."""
    rows = np.random.default_rng(0).permutation(rows)
    return rows[np.argsort(data.tokens.lengths[rows].clip(_READABLE), kind="stable")[:count]]


def explained(
    predictor: Predictor, splits: Splits, rows: Rows, attention: bool
) -> list[Explanation]:
    """Heatmaps of the contributions, or of the attention if asked for and the model has any."""
    method = Method.ATTENTION if attention and predictor.network.attends else Method.CONTRIBUTIONS
    found = predictor.explain_all([splits.texts[row] for row in rows], method)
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
    surest = np.argsort(-outcome.probabilities.max(axis=1), kind="stable")
    mistakes = rows[surest[(outcome.predicted != outcome.targets)[surest]][:_MISTAKES]]
    return RunReport(
        name=name,
        metrics=results.metrics,
        history=fitted.history,
        labels=splits.labels,
        confusion=outcome.confusion.tolist(),
        examples=explained(
            predictor, splits, readable(data, rows, options.examples), attention=True
        ),
        mistakes=explained(predictor, splits, mistakes, attention=False),
        notes=_warnings(results.metrics) + data.corpus.caveats,
        config=config,
    )


def _warnings(metrics: dict[str, float]) -> list[str]:
    majority = metrics["test/majority_accuracy"]
    if metrics["test/accuracy_low"] > majority:
        return []
    return [
        f"This model's accuracy is not clearly better than always naming the majority class "
        f"({majority:.1%}). With unequal classes, judge it by macro-F1; otherwise add rows or try "
        "embedding=minilm."
    ]
