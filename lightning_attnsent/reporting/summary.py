"""A file's summary, for the terminal and as a page."""

from collections.abc import Callable
from functools import cache

from lightning_attnsent.inference.results import Explanation
from lightning_attnsent.inference.summarizing import ClassSummary, Part, Summary
from lightning_attnsent.reporting.pages import class_order, render
from lightning_attnsent.reporting.terminal import say

SHOWN_GROUPS = 36
_BAR_WIDTH = 20


def show_summary(summary: Summary) -> None:
    groups, notes = _shown(summary)
    for name, part in [("All texts", summary), *groups.items()]:
        say(f"{name} ({part.rows:,} rows)", style="bold")
        width = max(map(len, part.classes))
        for label, found in _in_order(part):
            bar = "█" * round(found.share * _BAR_WIDTH)
            interval = f"95% interval {found.low:.1%} to {found.high:.1%}"
            say(f"  {label:{width}} {bar:{_BAR_WIDTH}} {found.share:6.1%} ({interval})")
            if found.phrases:
                say("    " + ", ".join(f"{p.phrase} ({p.texts:,})" for p in found.phrases))
        say("")
    say(*notes, style="yellow")


def summary_page(summary: Summary, explain: Callable[[str], Explanation]) -> str:
    groups, notes = _shown(summary)
    helpers = {"explain": cache(explain), "in_order": _in_order}
    return render("summary.html", summary=summary, groups=groups, notes=notes, **helpers)


def _in_order(part: Part) -> list[tuple[str, ClassSummary]]:
    classes = list(part.classes.items())
    return [classes[position] for position in class_order(list(part.classes))]


def _shown(summary: Summary) -> tuple[dict[str, Part], list[str]]:
    """The largest groups, in their order, and the notes."""
    largest = sorted(summary.groups, key=lambda name: -summary.groups[name].rows)[:SHOWN_GROUPS]
    more = (
        f"These are the {SHOWN_GROUPS} largest of {len(summary.groups):,} groups. --json has all."
    )
    notes = summary.notes + ([more] if len(largest) < len(summary.groups) else [])
    return {name: part for name, part in summary.groups.items() if name in largest}, notes
