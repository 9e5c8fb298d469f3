"""The leading models' explanations of the same test texts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.runs.comparison import Leaderboard
from lightning_attnsent.runs.reading import read_predictions

MODELS = 4
TEXTS = 6
SHORT = 300  # characters


class SideBySide(NamedTuple):
    """Explanations by setting, each of the same texts, and why any model is missing."""

    explanations: dict[str, list[Explanation]]
    problems: list[str]


def explain_leaders(board: Leaderboard) -> SideBySide:
    from lightning_attnsent import Predictor  # imports torch, which the tables do not need

    # Runs of one seed share a split, so that no model explains a row that it was trained on.
    leader = board.entries[0]
    seed = leader.seeds[leader.runs.index(leader.best_checkpoint.parents[1])]
    entries = [entry for entry in board.entries if seed in entry.seeds][:MODELS]
    folders = [entry.runs[entry.seeds.index(seed)] for entry in entries]
    texts = _telling_texts(folders)
    result = SideBySide({}, [])
    for entry, folder in zip(entries, folders, strict=True):
        try:
            predictor = Predictor.load(folder)
        except UserError as error:
            result.problems.append(f"No heatmaps for {entry.name}: {error}")
        else:
            result.explanations[entry.name] = [
                replace(predictor.explain(text), true_label=label) for text, label in texts
            ]
    return result


def _telling_texts(folders: Sequence[Path]) -> list[tuple[str, str]]:
    """Test texts with their labels: short ones, and first those on which the models disagree."""
    tables = [read_predictions(path, "text", "label", "prediction").to_pydict() for path in folders]
    labels = dict(zip(tables[0]["text"], tables[0]["label"], strict=True))
    votes = [dict(zip(table["text"], table["prediction"], strict=True)) for table in tables]

    def dullness(text: str) -> tuple[int, int]:
        return len(text) // SHORT, -len({vote[text] for vote in votes if text in vote})

    return [(text, labels[text]) for text in sorted(filter(None, labels), key=dullness)[:TEXTS]]
