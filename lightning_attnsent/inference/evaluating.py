"""Scoring a model on a user's labelled file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lightning_attnsent.data.labelled import open_labelled
from lightning_attnsent.data.splits import encode_labels
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.streaming import console, in_blocks
from lightning_attnsent.metrics import Outcome


def evaluate_file(
    predictor: Predictor,
    path: Path,
    text_column: str | None = None,
    label_column: str | None = None,
    label_map: str | None = None,
    encoding: str | None = None,
) -> dict[str, float]:
    """The scores, and the numbers of `rows` scored and `skipped`. No text is kept."""
    probabilities, targets, mapping = [], [], parse_label_map(label_map)
    with (
        open_labelled(path, text_column, label_column, mapping, encoding) as table,
        in_blocks(table) as blocks,
    ):
        for block in blocks:
            targets.append(encode_labels([label for _, label in block], predictor.labels))
            probabilities.append(predictor.probabilities(text for text, _ in block))
        console.print(*table.notes, sep="\n")
    found = np.concatenate(probabilities)
    outcome = Outcome(found, predictor.decide(found), np.concatenate(targets), predictor.labels)
    counts = {"rows": len(outcome.targets), "skipped": table.skipped.total()}
    return outcome.scores() | outcome.class_scores() | counts


def parse_label_map(label_map: str | None) -> dict[Any, Any] | None:
    """In Hydra's grammar, so that training's `data.label_map` can be pasted."""
    if label_map is None:
        return None
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    with suppress(HydraException):
        parsed = OverridesParser.create().parse_override(f"map={label_map}").value()
        if isinstance(parsed, dict):
            return parsed
    raise UserError("Write --label-map like this: '{1:negative,3:null,5:positive}'")
