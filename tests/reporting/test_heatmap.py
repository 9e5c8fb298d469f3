import html
import io
import math
import re
from dataclasses import replace

import pytest
from rich.color import blend_rgb
from rich.console import Console

from lightning_attnsent.inference.results import Explanation, Prediction, Word
from lightning_attnsent.reporting.heatmap import (
    BLUE,
    GROUND,
    ORANGE,
    PURPLE,
    STOPPED,
    explanation_html,
    headline,
    heatmap_html,
    heatmap_text,
    legend_text,
)


def explain(text, weights, signed=True, label="good", classes=("bad", "good")):
    spans = [match.span() for match in re.finditer(r"\S+", text)]
    words = [Word(*span, weight) for span, weight in zip(spans, weights, strict=True)]
    prediction = Prediction(label, 0.83, dict.fromkeys(classes, 0.1) | {label: 0.83})
    return Explanation(text, words, prediction, "contribution", signed)


def tints(explanation):
    found = re.findall(r"<span [^>]*background:(#\w+)[^>]*>([^<]*)", heatmap_html(explanation))
    return {word: colour for colour, word in found}


def tint(hue, strength=1.0):
    return blend_rgb(GROUND, hue, strength).hex


def test_text_shows_as_typed():
    text = " <unk>  <script>alert(1)</script> 😍\n很好吃 &amp; [bold]Café[/] "
    explanation = explain(text, [1, -1, 0.5, 0.01, 0, 1])
    assert html.unescape(re.sub("<[^>]*>", "", heatmap_html(explanation))) == text
    assert heatmap_text(explanation).plain == text


@pytest.mark.parametrize(("label", "sign"), [("good", 1), ("bad", -1)])
def test_each_of_two_classes_keeps_its_colour(label, sign):
    explanation = explain("great but slow", [4 * sign, 0, -2 * sign], label=label)
    assert tints(explanation) == {"great": tint(BLUE), "slow": tint(ORANGE, 0.5)}
    assert "towards good or towards bad. Darker is stronger" in legend_text(explanation).plain


def test_more_classes_name_the_predicted_one():
    explanation = explain("great slow", [-1, 1], label="1", classes="123")
    assert tints(explanation) == {"great": tint(ORANGE), "slow": tint(BLUE)}
    assert "towards 1 or away from 1" in legend_text(explanation).plain


def test_the_strongest_of_weak_words_stays_pale():
    assert tints(explain("a chair", [0.01, 0.05])) == {"chair": tint(BLUE, 0.1)}
    assert tints(explain("a " * 40, [1 / 40] * 40, signed=False)) == {"a": tint(PURPLE, 0.2)}


def test_attention_has_one_hue_and_a_caveat():
    explanation = explain("great slow", [0.75, 0.25], signed=False)
    assert tints(explanation) == {"great": tint(PURPLE, 0.75), "slow": tint(PURPLE, 0.25)}
    assert "not always why" in legend_text(explanation).plain


def test_the_headline_is_plain_and_never_certain():
    explanation = explain("slow", [1], label="<b>", classes=["<b>", "<i>"])
    assert headline(explanation) == "Prediction: <b>, 83% sure"
    assert not re.search("<[bi]>", explanation_html(explanation))
    sure = replace(explanation, prediction=Prediction("bad", 0.9999, {}))
    assert headline(sure) == "Prediction: bad, over 99% sure"


def test_the_end_of_what_was_read_is_marked():
    cut = Prediction("good", 0.9, {}, "truncated")
    explanation = replace(explain("great", [1]), text="great <but> slow", prediction=cut)
    assert re.sub("<[^>]*>", "", heatmap_html(explanation)) == f"great{STOPPED} &lt;but&gt; slow"
    assert heatmap_text(explanation).plain == f"great [{STOPPED}]  <but> slow"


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
