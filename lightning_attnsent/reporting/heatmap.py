"""Word heatmaps on the text as it was typed, for pages, W&B tables and the terminal."""

import html
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup
from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.style import Style
from rich.text import Text

from lightning_attnsent.inference.results import Explanation

# Blue and orange stay apart under the common kinds of colour blindness.
FOR = ColorTriplet(45, 150, 245)
AGAINST = ColorTriplet(245, 135, 0)
LOOKED = ColorTriplet(175, 120, 245)
_GREY = ColorTriplet(205, 205, 205)

# Control characters drive a terminal, direction overrides reorder the lines around a text, and
# lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _Piece(NamedTuple):
    """A stretch of text. `strength` runs from 0 to 1, which is the heaviest word's."""

    text: str
    weight: float = 0.0
    strength: float = 0.0
    hue: ColorTriplet = _GREY


def printable(text: str) -> str:
    """`text` made safe to show, at the same length so that offsets into it still hold."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"[\r\v\f]", " ", text))


def heatmap_html(explanation: Explanation) -> Markup:
    """A fragment that needs no stylesheet. Its tints are translucent, to suit any background."""
    body = "".join(
        f'<span title="{weight:.3g}" style="border-radius:3px;padding:1px 0;'
        f'background:rgba({hue.red},{hue.green},{hue.blue},{0.7 * strength:.2f})">'
        f"{html.escape(text)}</span>"
        if strength
        else html.escape(text)
        for text, weight, strength, hue in _pieces(explanation, faintest=0.02)
    )
    return Markup(
        '<div dir="auto" style="font-family:system-ui,sans-serif;line-height:1.7;'
        f'white-space:pre-wrap;overflow-wrap:anywhere">{body}</div>'
    )


def heatmap_text(explanation: Explanation) -> Text:
    """Black on tints that run from grey to the full hue, which read on dark and light alike."""
    line = Text()
    for text, weight, strength, hue in _pieces(explanation, faintest=0.15):
        # Bold and underline carry the message where there is no colour.
        style = Style(
            color="#000000",
            bgcolor=Color.from_triplet(blend_rgb(_GREY, hue, strength)),
            bold=strength > 0.6,
            underline=explanation.signed and weight < 0,
        )
        line.append(text, style if strength else None)
    return line


def _pieces(explanation: Explanation, faintest: float) -> Iterator[_Piece]:
    """The whole text in order, with words weaker than `faintest` left plain."""
    text = printable(explanation.text)
    words = [word for word in explanation.words if word.weight and math.isfinite(word.weight)]
    heaviest = max((abs(word.weight) for word in words), default=1.0)
    position = 0
    for start, end, weight in words:
        if (strength := abs(weight) / heaviest) >= faintest:
            hue = (FOR if weight > 0 else AGAINST) if explanation.signed else LOOKED
            yield _Piece(text[position:start])
            yield _Piece(text[start:end], weight, strength, hue)
            position = end
    yield _Piece(text[position:])
