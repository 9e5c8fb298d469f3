"""Scoring a run's model, and writing the scores and predictions into its folder."""

from typing import Any, NamedTuple

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.splits import Rows, Splits, sample
from lightning_attnsent.inference.faithfulness import faithfulness
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.runs.folder import RunFolder
from lightning_attnsent.tables.writers import write_table
from lightning_attnsent.training.distillation import teacher_and_student_metrics
from lightning_attnsent.training.embeddings import detach_cache
from lightning_attnsent.training.fit import Fitted
from lightning_attnsent.training.history import best_row
from lightning_attnsent.training.settings import Report

_TRAINING_ROWS = 1000  # on which the kept model's own training score is taken
_TRAINED_PER_CHECKED = 60  # texts; keeps the faithfulness check within a tenth of the run's time


class Results(NamedTuple):
    """`outcome` is of the `rows` of one `part`: the first of test, val and train to have any."""

    metrics: dict[str, float]
    part: str
    rows: Rows
    outcome: Outcome


def score_run(
    fitted: Fitted, predictor: Predictor, data: SentimentData, options: Report
) -> Results:
    splits, history = data.splits, fitted.history
    seconds = sum(row["train/seconds"] for row in history)
    training = sample(splits.train, min(_TRAINING_ROWS, 1 + len(splits.train) // 2))
    on_training = fitted.outcome(data, training).scores("train/")
    parts = {"test": splits.test} if options.test else {}
    parts |= {"val": splits.val, "train": training}
    part, rows = next((part, rows) for part, rows in parts.items() if len(rows))
    outcome = fitted.outcome(data, rows)
    detach_cache(predictor.network.embedding)  # an explanation reads many variants of its text
    metrics = {
        **outcome.scores(f"{part}/"),
        **fitted.model.card.facts.scores,
        **{key: on_training[key] for key in ("train/accuracy", "train/loss")},
        **{f"rows/{name}": len(getattr(splits, name)) for name in ("train", "val", "test")},
        "parameters": sum(p.numel() for p in predictor.network.parameters()),
        "vocab_size": data.tokenizer.size,
        "best_epoch": best_row(history)["epoch"],
        "train/seconds": seconds,
        "train/tokens_per_second": sum(row["train/tokens"] for row in history) / seconds,
        **outcome.class_scores(f"{part}/"),
    }
    if part == "test" and options.faithfulness_rows:
        affordable = 1 + len(history) * len(splits.train) // _TRAINED_PER_CHECKED
        checked = sample(rows, min(options.faithfulness_rows, affordable))
        found = faithfulness(predictor, [splits.texts[row] for row in checked])
        metrics |= {f"faithfulness/{key}": value for key, value in found.items()}
    if data.teaching:
        on_test = outcome.predicted if part == "test" else None
        metrics |= teacher_and_student_metrics(
            data.teaching, fitted.model, predictor, data, on_test
        )
    return Results(data.with_score_names(metrics), part, rows, outcome)


def write_results(results: Results, splits: Splits, folder: RunFolder) -> None:
    if results.part == "test":
        write_table(folder.predictions, _prediction_columns(results, splits))
    else:  # a run that was tested, and then extended without a test
        folder.predictions.unlink(missing_ok=True)
    folder.write_json("metrics.json", results.metrics)


def _prediction_columns(results: Results, splits: Splits) -> dict[str, list[Any]]:
    """The first four are those of format 1, in their order."""
    rows, outcome, labels = results.rows, results.outcome, splits.labels
    by_class = [[float(f"{p:.6g}") for p in column] for column in outcome.probabilities.T.tolist()]
    files = [splits.source_files[row] for row in rows] if splits.source_files else []
    return {
        "text": [splits.texts[row] for row in rows],
        "label": [labels[target] for target in outcome.targets],
        "prediction": [labels[target] for target in outcome.predicted],
        "confidence": [by_class[target][i] for i, target in enumerate(outcome.predicted)],
        **{f"probability_{label}": by_class[i] for i, label in enumerate(labels)},
        **({"file": files} if any(files) else {}),
        "row": splits.source_rows[rows].tolist(),
    }
