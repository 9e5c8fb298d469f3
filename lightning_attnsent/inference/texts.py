"""The forms in which a program may hand over its texts."""

from collections.abc import Iterable, Mapping

import numpy as np

from lightning_attnsent.errors import UserError


def as_texts(texts: str | Iterable[str]) -> list[str]:
    """A list from one text, any iterable of texts, or a data frame or array with one column."""
    if isinstance(texts, str):
        return [texts]
    if hasattr(texts, "__array__"):  # iterating over a data frame would give its columns' names
        cells = np.atleast_1d(np.asarray(texts, dtype=object))
        if cells.size != len(cells):
            raise UserError(
                f'The texts have the shape {cells.shape}. Pass one column, as in frame["text"].'
            )
        texts = cells.ravel().tolist()
    if isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise UserError(
            f"Cannot take texts from a {type(texts).__name__}. Pass a list or a column of strings."
        )
    listed = list(texts)
    for position, text in enumerate(listed):
        if not isinstance(text, str):
            raise UserError(
                f'Text {position} is {text!r:.60}, not a string. Pass "" for a missing text.'
            )
    return listed
