"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re
from collections.abc import Iterable

# A spreadsheet runs what starts with = + - or @, except a signed number or a sign alone. Such a
# text also gets an apostrophe if it has some already, so that removing one always restores it.
FORMULA = re.compile(r"'*\s*(?![-+][\d.,]*([eE][-+]?\d+)?%?\s*\Z)[-+=@]")


def guarded(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unguarded(cells: Iterable[str]) -> list[str]:
    """The cells as they were before `guarded`."""
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]
