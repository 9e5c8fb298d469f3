"""The leading models' explanations of the same test texts."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

import lightning_attnsent
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.runs.comparison import Leaderboard
from lightning_attnsent.runs.folder import RunFolder
from lightning_attnsent.storage import cached
from lightning_attnsent.tables.writers import read_back

MODELS = 4
TEXTS = 6
SHORT = 300  # characters


class SideBySide(NamedTuple):
    """Explanations by setting, each of the same texts, and why any model is missing."""

    explanations: dict[str, list[Explanation]]
    problems: list[str]


def explain_leaders(board: Leaderboard, allow: Collection[str] = ()) -> SideBySide:
    result = SideBySide({}, [])
    # Runs of one seed and fold share a split, so no model explains a row that it was trained on.
    by_split = {
        entry.name: dict(zip(zip(entry.seeds, entry.folds, strict=True), entry.runs, strict=True))
        for entry in board.entries
        if entry.test_score is not None
    }
    if not by_split:
        return result
    split = next(iter(next(iter(by_split.values()))))
    folders = [(name, runs[split]) for name, runs in by_split.items() if split in runs][:MODELS]
    labels = _telling_texts([folder for _, folder in folders])
    for name, folder in folders:
        try:
            found = _explanations(folder, list(labels), allow)
        except UserError as error:
            result.problems.append(f"No heatmaps for {name}: {error}")
        else:
            result.explanations[name] = [replace(e, true_label=labels[e.text]) for e in found]
    return result


def _explanations(folder: Path, texts: list[str], allow: Collection[str]) -> list[Explanation]:
    """Cached, so that refreshing a page need not import torch."""
    adapter = TypeAdapter(list[Explanation])

    def write(path: Path) -> None:
        predictor = lightning_attnsent.Predictor.load(folder, fast=False, allow=allow)
        path.write_bytes(adapter.dump_json(predictor.explain_all(texts)))

    code = sorted(Path(lightning_attnsent.__file__).parent.rglob("*.py"))
    depends_on = [RunFolder(folder).best, texts, sorted(allow), code]
    return cached("heatmaps", depends_on, write, lambda f: adapter.validate_json(f.read_bytes()))


def _telling_texts(folders: Sequence[Path]) -> dict[str, str]:
    """Labels by test text: short texts, and first those on which the models disagree."""
    tables = [read_back(RunFolder(f).predictions, "text", "label", "prediction") for f in folders]
    labels = dict(zip(*tables[0][:2], strict=True))
    votes = [dict(zip(texts, predictions, strict=True)) for texts, _, predictions in tables]
    shared = [text for text in labels if text and all(text in vote for vote in votes)]
    shared.sort(key=lambda text: (len(text) // SHORT, -len({vote[text] for vote in votes})))
    return {text: labels[text] for text in shared[:TEXTS]}
