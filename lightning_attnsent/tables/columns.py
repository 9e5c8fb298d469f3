"""What the first rows of a table say about its header, its text and its labels."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import dropwhile
from statistics import mode
from typing import Any

from lightning_attnsent.errors import UserError

Row = Sequence[Any]
Column = str | int | None  # a name, a position counted from 1, or None for the obvious one

TEXT_NAMES = {
    *("text", "review", "reviews", "reviewtext", "reviewbody", "sentence", "comment", "comments"),
    *("content", "body", "message", "feedback", "tweet", "phrase"),
}
LABEL_NAMES = (  # in order of preference
    {"label", "labels"},
    {"sentiment", "polarity", "class", "target"},
    {"stars", "star", "rating", "starrating", "score"},
    {"overall", "overallrating", "ratings", "ratingvalue", "reviewscore", "votedup"},
    {"cats", "accept"},  # of spaCy and Prodigy
)
LABEL_ENDINGS = ("label", "sentiment", "polarity", "rating", "stars")  # as in shop_sentiment
SENTIMENTS = {"positive", "negative", "neutral", "mixed", "pos", "neg", "good", "bad"}
FEW_CLASSES = 20
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d{1,3})?")
MAX_TITLE_ROWS = 20


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # NaN is how pandas writes a missing value
        return ""
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def label_key(label: str) -> str:
    """The form under which labels are equal: ` Positive` and `positive`, `4.0` and `4`."""
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    # Any other comma than that of whole and half stars may separate labels: `1,2` is not `1,20`.
    if NUMBER.fullmatch(key) and not re.search(r",(?!0*$|50*$)", key):
        return f"{Decimal(key.replace(',', '.')).normalize():f}"
    return key.replace("\ufe0f", "").removesuffix(".") or key  # U+FE0F only styles an emoji


def named_header(rows: Sequence[Row], wanted: Collection[Column]) -> int | None:
    """The index of the row that holds usual column names, or the ones that the user gave."""
    known = TEXT_NAMES.union(*LABEL_NAMES, (_name_key(c) for c in wanted if _is_name(c)))
    usual = mode([filled for row in rows if (filled := _filled(row))] or [0])
    best, most, widest = None, 0, 0
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        hits = sum(_name_key(cell) in known for cell in row)
        # One word below rows that are as wide is a review that reads "comment", not a header.
        stands_out = hits > 1 or _filled(row) > widest or not _filled(rows[index - 1])
        if hits > most and stands_out and 2 * _filled(row) > usual and not _recurs(rows, index):
            best, most = index, hits
        widest = max(widest, _filled(row))
    return best


def find_header(rows: Sequence[Row], wanted: Collection[Column]) -> int | None:
    """The index of the header row, or None if the table has none."""
    if (index := named_header(rows, wanted)) is not None:
        return index
    usual = mode(filled for row in rows if (filled := _filled(row)))
    # pandas leaves the name of its index column blank.
    index = next(i for i, row in enumerate(rows) if _filled(["index", *row[1:]]) >= usual)
    while not _filled(rows[index]):
        index += 1
    names = [as_text(cell).strip() for cell in rows[index]]
    if usual == 1 or any(map(NUMBER.fullmatch, names)) or _recurs(rows, index):
        return None
    below = [_values(rows[index + 1 :], i) for i, name in enumerate(names) if name]
    if any(values and all(map(NUMBER.fullmatch, values)) for values in below):
        return index
    if not any(len(values) >= 4 * len(set(values)) > 0 for values in below):
        return None
    if SENTIMENTS & set(map(label_key, names)):
        return None
    if all(len(name.split()) <= 2 and len(name) <= 20 for name in names):
        return index
    if any(column is not None for column in wanted):
        return None
    raise UserError(
        f"Cannot tell whether this row is a header or data: {_listing(names)}. Set "
        f"{_setting('text')} to the column's name if it is a header, else to its number."
    )


def find_text(names: Sequence[str], rows: Sequence[Row], wanted: Column) -> int:
    if wanted is not None:
        if is_nested(rows, index := locate(names, wanted, "text")):
            raise _choose(names, "text", f"{names[index]!r} holds objects or lists, not texts.")
        return index
    columns = [_values(rows, i) for i in range(len(names))]
    # Counting distinct values keeps a long label from outweighing short texts.
    letters = [sum(sum(map(str.isalpha, v[:200])) for v in set(values)) for values in columns]
    plain = [i for i in range(len(names)) if not is_nested(rows, i)]
    ranked = sorted(plain, key=lambda i: -letters[i])
    for key in (_name_key, _field_key):
        if named := [i for i in ranked if key(names[i]) in TEXT_NAMES]:
            return named[0]
    if len(plain) < len(names) and not any(" " in v for i in plain for v in columns[i]):
        problem = "The text seems to be inside an object. Name it like this: review.body."
        raise _choose(names, "text", problem)
    if len(ranked) == 1 or letters[ranked[0]] > 2 * letters[ranked[1]]:
        return ranked[0]
    if named := [i for i in ranked if _name_key(names[i]).endswith(("text", "review"))]:
        return named[0]
    raise _choose(names, "text", "No column is clearly the text.")


def find_label(
    names: Sequence[str], rows: Sequence[Row], wanted: Column, text: int, headed: bool
) -> int:
    if wanted is not None:
        if (index := locate(names, wanted, "label")) == text:
            raise _choose(names, "label", f"{names[text]!r} cannot be both text and label.")
        return index
    others = {i: values for i in range(len(names)) if i != text and (values := _values(rows, i))}
    few = [i for i, values in others.items() if len(set(values)) <= max(5, len(values) / 2)]
    candidates = [
        [i for i, name in enumerate(names) if i != text and key(name) in usual]
        for key in (_name_key, _field_key)
        for usual in LABEL_NAMES
    ]
    candidates += [[i for i in few if _name_key(names[i]).endswith(end)] for end in LABEL_ENDINGS]
    # Among several named columns, the one with few values may as well be the city.
    candidates.append(few if len(others) == 1 or not headed else [])
    found = next(filter(None, candidates), [])
    if len(found) == 1:
        return found[0]
    if "annotations" in names and is_nested(rows, names.index("annotations")):
        raise UserError(
            "The labels are inside 'annotations', as in Label Studio's full JSON. Use its flat "
            "export, JSON-MIN or CSV."
        )
    raise _choose(names, "label", "No column is clearly the label.")


def is_nested(rows: Sequence[Row], column: int) -> bool:
    """Whether most of a column's values are objects or lists."""
    nested = sum(isinstance(row[column], dict | list) for row in rows)
    return 2 * nested > sum(row[column] is not None for row in rows)


def needed_fields(
    fields: Collection[str], columns: Collection[str], wanted: Collection[Column]
) -> list[str]:
    """The `fields` inside objects that the user named, or that supply a missing text or label."""
    present = set(map(_name_key, columns))
    missing = [usual for usual in (TEXT_NAMES, set().union(*LABEL_NAMES)) if not usual & present]
    return [f for f in fields if f in wanted or any(_field_key(f) in usual for usual in missing)]


def is_numbered_header(row: Row) -> bool:
    """Whether this is what pandas writes above columns that have no names: `,0,1` or `0,1`."""
    cells = [as_text(cell) for cell in row]
    numbers = list(dropwhile(lambda cell: not cell or cell.startswith("Unnamed: "), cells))
    return len(cells) > 1 and numbers == [str(n) for n in range(max(len(numbers), 1))]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the later ones of equal names: `flag`, `flag_2`."""
    taken: dict[str, None] = {}
    attempts: Counter[str] = Counter()
    for name in names:
        free = name
        while free in taken:
            attempts[name] += 1
            free = f"{name}_{attempts[name] + 1}"
        taken[free] = None
    return list(taken)


def locate(names: Sequence[str], wanted: str | int, role: str) -> int:
    """The position of a column given by name or number. `role` is text, label or by."""
    if wanted in names:
        return names.index(wanted)
    if not _is_name(wanted) and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    found = [i for i, name in enumerate(names) if _name_key(name) == _name_key(wanted)]
    if len(found) != 1:
        raise _choose(names, role, f"There is no column {wanted!r}.")
    return found[0]


def _choose(names: Sequence[str], role: str, problem: str) -> UserError:
    return UserError(
        f"{problem} The columns are {_listing(names)}. Set {_setting(role)} to a name or number."
    )


def _setting(role: str) -> str:
    return "--by" if role == "by" else f"data.{role}_column= (training) or --{role}-column"


def _listing(names: Sequence[str]) -> str:
    return ", ".join(f"{number} {name[:60]!r}" for number, name in enumerate(names, 1))


def _is_name(column: Column) -> bool:
    return isinstance(column, str) and not column.isdecimal()


def _name_key(name: Any) -> str:
    return re.sub(r"[\s_-]+", "", label_key(as_text(name)))


def _field_key(name: str) -> str:
    """The key of the last part of a name such as `Input.text` or `review/score`."""
    return _name_key(re.split(r"[./]", name)[-1])


def _filled(row: Row) -> int:
    return sum(bool(as_text(cell).strip()) for cell in row)


def _values(rows: Sequence[Row], column: int) -> list[str]:
    cells = (as_text(row[column]).strip() for row in rows if column < len(row))
    return [cell for cell in cells if cell]


def _recurs(rows: Sequence[Row], index: int) -> bool:
    """Whether a cell of this row comes again in its column, as labels do and names do not."""
    below = [row for row in rows[index + 1 :] if row != rows[index]]
    return any(
        key in {label_key(value[:60]) for value in _values(below, column)}
        for column, cell in enumerate(rows[index])
        if (key := label_key(as_text(cell))) and _name_key(cell) not in TEXT_NAMES
    )
