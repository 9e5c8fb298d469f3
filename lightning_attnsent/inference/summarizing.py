"""What a file without labels says: each class's share, and the phrases behind it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.phrases import Phrase, PhraseFinder
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.shares import Floats, estimate_shares
from lightning_attnsent.inference.streaming import in_blocks, open_texts
from lightning_attnsent.tables.columns import as_text, locate
from lightning_attnsent.text.chunks import Ints

MAX_GROUPS = 2000
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 20_000, 2_500_000  # are searched for phrases
_SEARCHED_CHARACTERS = 20_000  # of a single text
_PHRASES, _PHRASES_IN_GROUP = 10, 5
_DATE = re.compile(r"(\d{4}-\d\d)-\d\d(?:[ T].*)?")


@dataclass(frozen=True)
class ClassSummary:
    """`low` and `high` are the ends of the share's 95% interval."""

    share: float
    low: float
    high: float
    phrases: list[Phrase]


@dataclass(frozen=True)
class Part:
    """The whole file, or one of its groups."""

    rows: int
    classes: dict[str, ClassSummary]


@dataclass(frozen=True)
class Summary(Part):
    groups: dict[str, Part]
    notes: list[str]


class _Sample(NamedTuple):
    """Random texts of every group. Small groups stay whole while large ones are thinned."""

    texts: list[str]
    groups: Ints
    draws: Floats  # a random number for each text; a group keeps its lowest

    def joined(self, other: "_Sample", size: int) -> "_Sample":
        groups, draws = np.r_[self.groups, other.groups], np.r_[self.draws, other.draws]
        order = np.lexsort((draws, groups))
        rank_in_group = np.arange(len(order)) - groups[order].searchsorted(groups[order])
        kept = order[np.argsort(rank_in_group, kind="stable")[:size]]
        kept, texts = kept[draws[kept].argsort()], self.texts + other.texts
        return _Sample([texts[i][:_SEARCHED_CHARACTERS] for i in kept], groups[kept], draws[kept])


def summarize_file(
    predictor: Predictor,
    source: Path,
    by: str | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
) -> Summary:
    """Reads the file once, and keeps a sample of its texts and each row's probabilities."""
    numbers: dict[str, int] = {}  # of the groups
    scored, grouped, empty = [], [], 0
    sample, rng = _Sample([], np.empty(0, np.int16), np.empty(0)), np.random.default_rng(0)
    size = SAMPLE_TEXTS
    with (
        open_texts(source, text_column, encoding, by) as (table, text_at),
        in_blocks(table) as blocks,
    ):
        by_at = locate(table.names, by, "by") if by else None
        for block in blocks:
            rows = [row for row in block if as_text(row[text_at]).strip()]
            empty += len(block) - len(rows)
            texts = [as_text(row[text_at]).strip() for row in rows]
            names = ("" if by_at is None else _group_name(row[by_at]) for row in rows)
            groups = [numbers.setdefault(name, len(numbers)) for name in names]
            if len(numbers) > MAX_GROUPS:
                raise UserError(f"{by!r} has over {MAX_GROUPS:,} values. Give --by another column.")
            scored.append(predictor.probabilities(texts))
            grouped.append(np.array(groups, np.int16))
            if characters := sum(min(len(text), _SEARCHED_CHARACTERS) for text in texts):
                size = min(size, max(SAMPLE_CHARACTERS * len(texts) // characters, MAX_GROUPS))
            sample = sample.joined(_Sample(texts, grouped[-1], rng.random(len(texts))), size)
    if not numbers:
        raise UserError(f"{source} holds no text. Check --text-column.")
    probabilities, group_of = np.concatenate(scored), np.concatenate(grouped)
    stands_for = np.bincount(group_of) / np.bincount(sample.groups)
    finder = PhraseFinder(predictor, sample.texts, stands_for[sample.groups])

    def part(probabilities: Floats, sampled: Ints, phrases: int) -> Part:
        shares = np.transpose(estimate_shares(probabilities, predictor.facts)).round(4).tolist()
        classes = {
            label: ClassSummary(share, low, high, finder.driving(sampled, target, phrases))
            for target, (label, (share, low, high)) in enumerate(
                zip(predictor.labels, shares, strict=True)
            )
        }
        return Part(len(probabilities), classes)

    whole = part(probabilities, np.arange(len(sample.texts)), _PHRASES)
    parts = {
        name: part(
            probabilities[group_of == n], np.flatnonzero(sample.groups == n), _PHRASES_IN_GROUP
        )
        for name, n in sorted(numbers.items())
        if by
    }
    notes = [f"Rows left out (no text): {empty:,}."] if empty else []
    if len(sample.texts) < whole.rows:
        notes += [f"The phrases and their counts are estimated from {len(sample.texts):,} texts."]
    if not predictor.facts.val_probabilities:
        notes += ["The intervals are too narrow, as the model records no validation rows."]
    return Summary(whole.rows, whole.classes, parts, notes)


def _group_name(cell: Any) -> str:
    """A date counts towards its month."""
    name = as_text(cell).strip()
    return date[1] if (date := _DATE.fullmatch(name)) else name or "(blank)"
