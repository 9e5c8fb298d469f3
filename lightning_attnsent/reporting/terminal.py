"""What a user reads in the terminal."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from rich import get_console
from rich.table import Column, Table
from rich.text import Text

from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.reporting.heatmap import headline, heatmap_text, legend_text, printable
from lightning_attnsent.reporting.pages import PART_NAMES, SCORE_NAMES, RunReport, class_scores


def say(*lines: str, style: str = "") -> None:
    """Print lines that may hold a user's text, unbroken so that commands can be copied."""
    for line in lines:
        get_console().print(Text(printable(line), style), soft_wrap=True)


def working(what: str) -> AbstractContextManager[object]:
    return get_console().status(what)


def score_line(scores: Mapping[str, float], rows: int, prefix: str = "") -> str:
    main = "accuracy" if f"{prefix}accuracy" in scores else "agreement"
    score, low, high = (scores[f"{prefix}{main}{end}"] for end in ("", "_low", "_high"))
    names = {
        "macro_f1": "macro-F1",
        "mean_absolute_error": "mean absolute error",
        "auroc": "AUROC",
        "ece": "calibration error",
    }
    others = [
        f"{name} {scores[prefix + key]:.3f}"
        for key, name in names.items()
        if prefix + key in scores
    ]
    interval = f"95% interval {low:.3f} to {high:.3f}, {rows:,} rows"
    return ", ".join([f"{SCORE_NAMES[main]} {score:.3f} ({interval})", *others])


def show_classes(scores: Mapping[str, float], prefix: str = "") -> None:
    columns = (Column(name, justify="right") for name in ("precision", "recall", "rows"))
    table = Table("class", *columns, box=None, padding=(0, 2, 0, 0))
    for label, precision, recall, rows in class_scores(scores, prefix):
        table.add_row(Text(printable(label)), f"{precision:.3f}", f"{recall:.3f}", f"{rows:,.0f}")
    get_console().print(table)


def show_explanations(explanations: Iterable[Explanation]) -> None:
    """Each prediction and its heatmap, under a legend whenever the colours change meaning."""
    console, legend = get_console(), None
    for explanation in explanations:
        if legend_text(explanation) != legend:
            legend = legend_text(explanation)
            console.print(legend, "", sep="\n")
        prediction, truth = explanation.prediction, explanation.true_label
        line = Text(headline(explanation), "bold")
        if prediction.flag:
            line.append(f" ({prediction.flag})")
        if truth is not None:
            style = "" if truth == prediction.label else "red"
            line.append(printable(f"; true label: {truth}"), style)
        console.print(line, heatmap_text(explanation), "", sep="\n")


def show_run(report: RunReport, folder: Path) -> None:
    metrics, part = report.metrics, report.part
    scores = score_line(metrics, sum(map(sum, report.confusion)), f"{part}/")
    say("", f"{PART_NAMES[part].capitalize()} {scores}", style="bold")
    say(
        f"From epoch {metrics['best_epoch']} of {len(report.history)}. Training took "
        f"{metrics['train/seconds']:.1f} s, at {metrics['train/tokens_per_second']:,.0f} tokens/s.",
        "",
    )
    if report.examples:
        show_explanations(report.examples)
    say(f"Run: {folder}", f"Report: {folder / 'report.html'}")
    say(*report.notes, style="yellow")
