"""Testing a run's best checkpoint, and writing the results into its folder."""

from dataclasses import replace

import numpy as np
import torch

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.splits import Rows, Splits
from lightning_attnsent.inference.faithfulness import faithfulness
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.results import Explanation, Method
from lightning_attnsent.inference.running import probabilities_of
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.reporting.pages import RunReport, run_page
from lightning_attnsent.runs.folder import RunFolder
from lightning_attnsent.storage import write_text
from lightning_attnsent.tables.writers import write_table
from lightning_attnsent.training.checkpointing import best_row
from lightning_attnsent.training.settings import Report

_MISTAKES = 8
_READABLE = 60  # tokens
_TRAINED_PER_CHECKED = 60  # texts; keeps the faithfulness check within a tenth of the run's time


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


def evaluate(
    predictor: Predictor,
    data: SentimentData,
    options: Report,
    folder: RunFolder,
    name: str,
    config: str,
) -> RunReport:
    splits, test = data.splits, data.splits.test
    # From the file, as spawned ranks keep their callbacks to themselves.
    last = torch.load(folder.last, "cpu", weights_only=True, mmap=True)
    history = last["callbacks"]["History"]["rows"]
    best = best_row(history)
    outcome = Outcome(probabilities_of(predictor.network, data.tokens[test]), splits.targets[test])
    seconds = sum(row["train/seconds"] for row in history)
    metrics = {
        **outcome.scores("test/"),
        **{key: value for key, value in best.items() if key.startswith("val/")},
        **{f"rows/{part}": len(getattr(splits, part)) for part in ("train", "val", "test")},
        "parameters": sum(p.numel() for p in predictor.network.parameters()),
        "vocab_size": data.tokenizer.size,
        "best_epoch": best["epoch"],
        "train/seconds": seconds,
        "train/tokens_per_second": sum(row["train/tokens"] for row in history) / seconds,
    }
    if options.faithfulness_rows:
        affordable = 1 + len(history) * len(splits.train) // _TRAINED_PER_CHECKED
        sample = np.random.default_rng(0).permutation(test)[
            : min(options.faithfulness_rows, affordable)
        ]
        found = faithfulness(predictor, [splits.texts[row] for row in sample])
        metrics |= {f"faithfulness/{key}": value for key, value in found.items()}

    predicted, confidence = outcome.probabilities.argmax(axis=1), outcome.probabilities.max(axis=1)
    surest = np.argsort(-confidence, kind="stable")
    mistakes = test[surest[(predicted != outcome.targets)[surest]][:_MISTAKES]]
    report = RunReport(
        name=name,
        metrics=metrics,
        history=history,
        labels=splits.labels,
        confusion=outcome.confusion.tolist(),
        examples=explained(
            predictor, splits, readable(data, test, options.examples), attention=True
        ),
        mistakes=explained(predictor, splits, mistakes, attention=False),
        notes=_warnings(metrics) + data.corpus.caveats,
        config=config,
    )
    columns = {
        "text": [splits.texts[row] for row in test],
        "label": [splits.labels[target] for target in outcome.targets],
        "prediction": [splits.labels[target] for target in predicted],
        "confidence": confidence.astype(float).round(6).tolist(),
    }
    write_table(folder.path / "predictions.csv", columns)
    write_text(folder.path / "report.html", run_page(report))
    folder.write_json("metrics.json", metrics)
    return report


def _warnings(metrics: dict[str, float]) -> list[str]:
    majority = metrics["test/majority_accuracy"]
    if metrics["test/accuracy_low"] > majority:
        return []
    return [
        f"This model's accuracy is not clearly better than always naming the majority class "
        f"({majority:.1%}). With unequal classes, judge it by macro-F1; otherwise add rows or try "
        "embedding=minilm."
    ]
