"""Word heatmaps on the text as it was typed, for pages, notebooks, W&B and the terminal."""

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

# Blue and orange stay apart under the common kinds of colour blindness. A heatmap is dark text on
# a light ground in every theme, so that a darker tint always means a stronger word.
BLUE = ColorTriplet(60, 155, 245)
ORANGE = ColorTriplet(245, 135, 0)
PURPLE = ColorTriplet(175, 125, 245)
GROUND = ColorTriplet(250, 250, 250)
INK = "#1b2230"
STOPPED = "The model stopped reading here."

# Control characters drive a terminal, direction overrides reorder the lines around a text, and
# lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _Piece(NamedTuple):
    """A stretch of text. `strength` runs from 0 (plain) to 1 (the darkest tint)."""

    text: str
    strength: float = 0.0
    hue: ColorTriplet = GROUND
    tooltip: str = ""

    @property
    def tint(self) -> ColorTriplet:
        return blend_rgb(GROUND, self.hue, self.strength)

    @property
    def underlined(self) -> bool:
        """The underline tells orange from blue where there is no colour."""
        return self.hue == ORANGE and self.strength >= 0.3


def printable(text: str) -> str:
    """`text` made safe to show, at the same length so that offsets into it still hold."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"[\r\v\f]", " ", text))


def headline(explanation: Explanation) -> str:
    prediction = explanation.prediction
    sure = "over 99%" if prediction.confidence > 0.99 else f"{prediction.confidence:.0%}"
    return printable(f"Prediction: {prediction.label}, {sure} sure")


def legend_html(explanation: Explanation) -> Markup:
    return Markup("".join(map(_html, _legend(explanation))))


def legend_text(explanation: Explanation) -> Text:
    return Text.assemble(*map(_styled, _legend(explanation)))


def heatmap_html(explanation: Explanation) -> Markup:
    """A fragment that needs no stylesheet."""
    body = "".join(map(_html, _words(explanation, faintest=0.05)))
    if unread := _unread(explanation):
        body += (
            f'<strong style="display:block;border-top:2px dashed">{STOPPED}</strong>'
            f'<span style="color:#5c6778">{html.escape(unread)}</span>'
        )
    return Markup(
        f'<div dir="auto" style="color:{INK};background:{GROUND.hex};padding:4px 8px;'
        "border-radius:6px;font-family:system-ui,sans-serif;line-height:1.7;white-space:pre-wrap;"
        f'overflow-wrap:anywhere;print-color-adjust:exact">{body}</div>'
    )


def explanation_html(explanation: Explanation) -> Markup:
    """The prediction, the heatmap and its legend, as a fragment that needs no stylesheet."""
    return Markup("<p><strong>{}</strong></p>{}<p>{}</p>").format(
        headline(explanation), heatmap_html(explanation), legend_html(explanation)
    )


def heatmap_text(explanation: Explanation) -> Text:
    line = Text.assemble(*map(_styled, _words(explanation, faintest=0.15)))
    if unread := _unread(explanation):
        line.append(f" [{STOPPED}] ", "bold").append(unread, "dim")
    return line


def _directions(explanation: Explanation) -> tuple[_Piece, _Piece]:
    """The colour and meaning of a positive weight, and of a negative one.

    Each of two classes keeps its colour whichever is predicted, so that texts can be compared.
    """
    label, classes = explanation.prediction.label, list(explanation.prediction.probabilities)
    if not explanation.signed:
        return (_Piece("looked", 0.7, PURPLE),) * 2
    if len(classes) != 2:
        return _Piece(f"towards {label}", 0.7, BLUE), _Piece(f"away from {label}", 0.7, ORANGE)
    first = _Piece(f"towards {classes[0]}", 0.7, ORANGE)
    second = _Piece(f"towards {classes[1]}", 0.7, BLUE)
    return (first, second) if label == classes[0] else (second, first)


def _legend(explanation: Explanation) -> list[_Piece]:
    blue, orange = sorted(_directions(explanation), key=lambda piece: piece.hue == ORANGE)
    if not explanation.signed:
        caveat = ", which is not always why it decided. Darker is more attention."
        return [_Piece("Where the model "), blue, _Piece(caveat)]
    return [_Piece("Words push "), blue, _Piece(" or "), orange, _Piece(". Darker is stronger.")]


def _words(explanation: Explanation, faintest: float) -> Iterator[_Piece]:
    """All the text that the model read, in order, with words weaker than `faintest` left plain."""
    text = explanation.text[: _read_up_to(explanation)]
    words = [word for word in explanation.words if word.weight and math.isfinite(word.weight)]
    darkest = max([_strong_weight(explanation), *(abs(word.weight) for word in words)])
    positive, negative = _directions(explanation)
    position = 0
    for start, end, weight in words:
        if (strength := abs(weight) / darkest) >= faintest:
            meaning = positive if weight > 0 else negative
            tooltip = f"{meaning.text}: {abs(weight):.2g}"
            yield _Piece(text[position:start])
            yield _Piece(text[start:end], strength, meaning.hue, tooltip)
            position = end
    yield _Piece(text[position:])


def _strong_weight(explanation: Explanation) -> float:
    """The least weight for the darkest tint, so that a text of weak words stays pale.

    It falls with a text's length, because each of many words counts for less.
    """
    words = max(len(explanation.words), 1)
    if explanation.signed:
        return min(0.5, 1.5 / math.sqrt(words))  # in log-odds
    return min(1.0, 5 / words)  # five times an even share of the attention


def _read_up_to(explanation: Explanation) -> int:
    cut = "truncated" in explanation.prediction.flag and explanation.words
    return explanation.words[-1].end if cut else len(explanation.text)


def _unread(explanation: Explanation) -> str:
    return printable(explanation.text[_read_up_to(explanation) :])


def _html(piece: _Piece) -> str:
    text = html.escape(printable(piece.text))
    if not piece.strength:
        return text
    style = f"border-radius:3px;color:{INK};background:{piece.tint.hex}"
    if piece.underlined:
        style += ";text-decoration:underline dotted"
    return f'<span title="{html.escape(printable(piece.tooltip))}" style="{style}">{text}</span>'


def _styled(piece: _Piece) -> Text:
    style = Style(
        color=INK,
        bgcolor=Color.from_triplet(piece.tint),
        bold=piece.strength > 0.6,
        underline=piece.underlined,
    )
    return Text(printable(piece.text), style if piece.strength else "")
