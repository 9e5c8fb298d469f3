"""Scoring a model on a user's labelled file."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning_attnsent.data.labelled import read_labelled
from lightning_attnsent.data.splits import encode_labels
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.metrics import Outcome


def evaluate_file(
    predictor: Predictor,
    path: Path,
    text_column: str | None = None,
    label_column: str | None = None,
    label_map: str | None = None,
) -> dict[str, float]:
    """The scores, and the numbers of `rows` scored and `skipped`."""
    table = read_labelled(path, text_column, label_column, _parse(label_map))
    skipped = [f"Skipped rows, {why}: {rows:,}." for why, rows in table.skipped.items()]
    print(*table.notes, *skipped, sep="\n", file=sys.stderr)
    targets = encode_labels(table.labels, predictor.labels)
    scores = Outcome(predictor.probabilities(table.texts), targets).scores()
    return scores | {"rows": len(targets), "skipped": table.skipped.total()}


def _parse(label_map: str | None) -> dict[Any, Any] | None:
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
