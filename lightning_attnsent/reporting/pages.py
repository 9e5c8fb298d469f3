"""Self-contained HTML pages: no script, no network request, and every value escaped."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2

from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.metrics import class_positions
from lightning_attnsent.reporting import heatmap

PART_NAMES = {"train": "training", "val": "validation", "test": "test"}
SCORE_NAMES = {"accuracy": "accuracy", "agreement": "agreement with the teacher"}


@dataclass(frozen=True)
class RunReport:
    """What a run's page shows.

    `history` has a row per epoch, with `epoch` and the `train/` and `val/` scores. `confusion` is
    true by predicted, in the order of `labels`. It and the explanations are of the rows that `part`
    names: `test`, or `val` or `train` for a run that was not tested. `notes` are warnings,
    `data_notes` say what was read, cut or left out, and `config` is YAML.
    """

    name: str
    metrics: dict[str, float]
    history: list[dict[str, float]]
    labels: list[str]
    confusion: list[list[int]]
    examples: list[Explanation]
    mistakes: list[Explanation]
    notes: list[str]
    config: str
    part: str = "test"
    data_notes: list[str] = field(default_factory=list)

    @property
    def main_score(self) -> str:
        """`accuracy`, or `agreement` where the labels are a teacher's predictions."""
        return "accuracy" if f"{self.part}/accuracy" in self.metrics else "agreement"


def run_page(report: RunReport) -> str:
    return render("run.html", report=report)


def explanation_page(explanations: Sequence[Explanation]) -> str:
    return render("explanation.html", explanations=explanations)


def render(template: str, **values: Any) -> str:
    return heatmap.printable(_TEMPLATES.get_template(template).render(values))


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def class_order(labels: Sequence[str]) -> list[int]:
    """The positions in `labels` from the lowest class to the highest, if they have an order."""
    scale = class_positions(labels) or range(len(labels))
    return sorted(range(len(labels)), key=lambda target: scale[target])


def class_scores(scores: Mapping[str, float], prefix: str) -> list[tuple[str, float, float, float]]:
    """Each class's label, precision, recall and number of rows, in the order of the classes."""
    start = f"{prefix}support/"
    labels = [key.removeprefix(start) for key in scores if key.startswith(start)]
    return [
        (
            label,
            scores[f"{prefix}precision/{label}"],
            scores[f"{prefix}recall/{label}"],
            scores[f"{prefix}support/{label}"],
        )
        for label in (labels[target] for target in class_order(labels))
    ]


class Axis(NamedTuple):
    """A chart's axis, which runs from one round number to another."""

    ticks: list[float]

    @classmethod
    def over(cls, values: Iterable[float], finest: float = 0.001) -> "Axis":
        """About five steps of 1, 2 or 5 times a power of ten, none smaller than `finest`."""
        values = list(values)
        low, high = min(values), max(values)
        rough = max((high - low) / 5, finest)
        power = 10 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        return cls([index * step for index in range(min(first, last - 1), last + 1)])

    def at(self, value: float, start: float, end: float) -> float:
        """Where `value` falls when the axis is drawn from `start` to `end`."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 1)


def _curve(history: list[dict[str, float]], key: str) -> dict[float, float]:
    return {row["epoch"]: row[key] for row in history if math.isfinite(row.get(key, math.nan))}


def _largest_cells(confusion: list[list[int]]) -> list[tuple[int, int, int, float]]:
    """Rows, true class, predicted class and share of the true class, for cells that would show."""
    cells = [
        (rows, truth, predicted, rows / total)
        for truth, total in enumerate(map(sum, confusion))
        for predicted, rows in enumerate(confusion[truth])
        if rows
    ]
    return sorted(cells, reverse=True)[:2000]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lightning_attnsent.reporting"),
    autoescape=True,
    extensions=["jinja2.ext.loopcontrols"],
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    PART_NAMES=PART_NAMES,
    SCORE_NAMES=SCORE_NAMES,
    Axis=Axis,
    class_scores=class_scores,
    curve=_curve,
    heatmap=heatmap,
    largest_cells=_largest_cells,
)
_TEMPLATES.filters.update(
    count="{:,.0f}".format, duration=duration, percent="{:.1%}".format, score="{:.3f}".format
)
