"""From JSON, in the shapes that tools export, to records."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

from lightning_attnsent.errors import UserError

Record = dict[str, Any]


def json_records(lines: TextIO) -> Iterator[Record]:
    """The records of a file that has one on each line, or that is a single JSON document."""
    lines.seek(0)
    first_two = list(islice(filter(str.strip, lines), 2))
    one_per_line = False
    with suppress(json.JSONDecodeError):
        one_per_line = len(first_two) == 2 and json.loads(first_two[0], strict=False) is not None
    lines.seek(0)
    if one_per_line:
        values: Any = (_parse(line, n) for n, line in enumerate(lines) if line.strip())
    else:
        values = _unwrapped(_parse(lines.read(), 0)) if first_two else []
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict | str):
            raise UserError(f'Record {number:,} is not an object such as {{"text": "..."}}.')
        yield value if isinstance(value, dict) else {"text": value}


def nested_fields(value: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values at any depth of an object, under names such as `review.text`."""
    for key, inner in value.items():
        yield f"{prefix}{key}", inner
        if isinstance(inner, dict):
            yield from nested_fields(inner, f"{prefix}{key}.")


def _parse(text: str, lines_before: int) -> Any:
    try:
        value = json.loads(text.rstrip(), strict=False)
    except json.JSONDecodeError as error:
        raise UserError(
            f"Line {lines_before + error.lineno:,} is not JSON ({error.msg}). "
            "Write one object per line."
        ) from error
    if "\\ud" in text or "\\uD" in text:  # half an emoji, from a cut text, cannot be saved
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _unwrapped(document: Any) -> list[Any]:
    """The records of a document: an array, an object around one, or any layout of pandas."""
    if not isinstance(document, dict) or not document:
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("text"), str):
        return [document]
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):
        names = [str(name) for name in document["columns"]]
        return [_named(names, row) for row in document["data"]]
    values = list(document.values())
    arrays = {name: value for name, value in nested_fields(document) if _holds_objects(value)}
    arrays = {name: arrays[name] for name in document if name in arrays} or arrays  # outer first
    if len(arrays) > 1:
        raise UserError(f"It holds several tables, {list(arrays)[:5]}. Save each in its own file.")
    if arrays:
        return arrays.popitem()[1]
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [_named(list(document), list(row)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    # Objects in an object are rows by their id, or columns that map each row's id to its cell.
    inner = list(dict.fromkeys(key for value in values for key in value))
    numbered, inner_numbered = (all(map(str.isdecimal, keys)) for keys in (document, inner))
    if inner_numbered or (not numbered and len(inner) > len(document)):
        return [{name: cells.get(row) for name, cells in document.items()} for row in inner]
    return values


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _named(names: list[str], row: Any) -> Any:
    return dict(zip(names, row, strict=False)) if isinstance(row, list) else row
