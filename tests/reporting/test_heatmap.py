import html
import io
import math
import re

import pytest
from rich.console import Console

from lightning_attnsent.inference.results import Explanation, Prediction, Word
from lightning_attnsent.reporting.heatmap import AGAINST, FOR, LOOKED, heatmap_html, heatmap_text


def explain(text, weights, signed=True):
    spans = [match.span() for match in re.finditer(r"\S+", text)]
    words = [Word(*span, weight) for span, weight in zip(spans, weights, strict=True)]
    return Explanation(text, words, Prediction("good", 0.9, {}), "contribution", signed)


def tints(explanation):
    found = re.findall(r'rgba\((\d+),(\d+),(\d+),([\d.]+)\)">([^<]*)', heatmap_html(explanation))
    return {word: ((int(r), int(g), int(b)), float(alpha)) for r, g, b, alpha, word in found}


def test_text_shows_as_typed():
    text = " <unk>  <script>alert(1)</script> 😍\n很好吃 &amp; [bold]Café[/] "
    explanation = explain(text, [1, -1, 0.5, 0.01, 0, 1])
    assert html.unescape(re.sub("<[^>]*>", "", heatmap_html(explanation))) == text
    assert heatmap_text(explanation).plain == text


def test_sign_picks_the_hue_and_size_the_depth():
    found = tints(explain("great but slow", [4, 0, -2]))
    assert found == {"great": (FOR, 0.7), "slow": (AGAINST, 0.35)}


def test_unsigned_weights_have_one_hue():
    found = tints(explain("great but slow", [0.6, 0.1, 0.3], signed=False))
    assert {hue for hue, _ in found.values()} == {LOOKED}


@pytest.mark.parametrize(("text", "weights"), [("", []), ("a b", [0, 0]), ("a", [math.nan])])
def test_text_without_weight_is_plain(text, weights):
    assert not tints(explain(text, weights))
    assert not heatmap_text(explain(text, weights)).spans


def test_control_characters_neither_reach_the_terminal_nor_shift_the_colours():
    line = heatmap_text(explain("\x1b[2J\x07\x08\x9b\u202e\ud800\r\ngreat", [0, 1]))
    console = Console(file=io.StringIO())
    console.print(line)
    assert console.file.getvalue().replace("\n", "").isprintable()
    assert [line.plain[span.start : span.end] for span in line.spans] == ["great"]
