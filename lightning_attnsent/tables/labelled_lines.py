"""Lines that start or end with their label, as in `1 A fine film` or `A fine film@positive`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lightning_attnsent.tables.columns import FEW_CLASSES, NUMBER, SENTIMENTS, label_key

SEPARATORS = (" ||| ", "###", "::", ":", "|", ";", ",", "@", "#", "=", " - ", " ")
FASTTEXT_LABEL = re.compile(r"__label__([^\s,]+)(?:\s*,)?")


@dataclass(frozen=True)
class LineFormat:
    separator: str
    label_first: bool

    def split(self, line: str) -> list[str]:
        """Text and label. The label is empty if the line has none."""
        if labels := FASTTEXT_LABEL.findall(line):
            return [FASTTEXT_LABEL.sub("", line).strip(), "|".join(labels)]
        if self.label_first:
            label, _, text = line.strip().partition(self.separator)
        else:
            text, _, label = line.strip().rpartition(self.separator)
        return [text, label.strip()] if text and len(label) <= 40 else [line, ""]


def find_line_format(lines: Sequence[str]) -> LineFormat | None:
    """The format that leaves nearly every line with one of a few labels, if one clearly does."""
    if any(map(FASTTEXT_LABEL.search, lines)):
        return LineFormat("__label__", True)
    fitting: dict[LineFormat, tuple[bool, bool, int]] = {}
    for form in (LineFormat(mark, first) for mark in SEPARATORS for first in (True, False)):
        labels = [label for line in lines if (label := label_key(form.split(line)[1]))]
        distinct = set(labels)
        usual = all(key in SENTIMENTS or NUMBER.fullmatch(key) for key in distinct)
        # A sorted file may begin with one class alone, but a full stop also ends every line.
        fewest, most = (1, len(lines)) if usual else (2, len(lines) / 4)
        few = fewest <= len(distinct) <= min(most, FEW_CLASSES)
        if few and len(labels) >= 0.9 * len(lines) and all(k.strip(".!?") for k in distinct):
            fitting[form] = usual, form.separator != " ", -len(distinct)
    best = [form for form, rank in fitting.items() if rank == max(fitting.values())]
    return best[0] if len({form.label_first for form in best}) == 1 else None
