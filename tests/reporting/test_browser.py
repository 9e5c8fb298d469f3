import re
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from lightning_attnsent.inference.results import Explanation, Prediction, Word
from lightning_attnsent.reporting.leaderboard import comparison_page
from lightning_attnsent.reporting.pages import RunReport, explanation_page, run_page
from lightning_attnsent.reporting.side_by_side import SideBySide
from lightning_attnsent.runs.comparison import Comparison, Entry, Leaderboard
from lightning_attnsent.runs.reading import LeftOut

MARKUP = '<script>alert(1)</script> <img src="x.png"> <unk> &amp; 很好吃 😍'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
WEIGHTS = {"wonderful": 1.0, "friendly": 0.5, "slow": -0.7, "but": 0.1, "<unk>": -0.3}


def explain(text, truth="positive"):
    words = [Word(*word.span(), WEIGHTS.get(word[0], 0)) for word in re.finditer(r"\S+", text)]
    return Explanation(text, words, Prediction("positive", 0.93, {}), "contribution", True, truth)


SHORT = [explain("The service was slow but the food was wonderful"), explain(MARKUP, "negative")]
LONG = explain("A friendly cast, a slow plot and a wonderful score. " * 60 + "o" * 300, "negative")
REPORT = RunReport(
    name="yelp gru_bahdanau",
    metrics=defaultdict(lambda: 0.81, {"best_epoch": 4, "faithfulness/comprehensiveness": 0.4}),
    history=[
        {"epoch": n, "train/loss": 0.7 / n, "val/loss": 0.4 + 0.3 / n}
        | {"train/accuracy": 1 - 0.4 / n, "val/accuracy": 0.85 - 0.3 / n}
        for n in range(1, 9)
    ],
    labels=["negative", "positive"],
    confusion=[[81, 19], [17, 83]],
    examples=SHORT,
    mistakes=[LONG],
    notes=["3 test texts were cut at 2,000 tokens."],
    config="seed: 0\n",
)
LEADER = Entry(
    name="encoder=bilstm attention=bahdanau",
    seeds=[0, 1, 2],
    val_accuracy=0.83,
    test_accuracy=0.81,
    test_std=0.02,
    test_interval=(0.78, 0.84),
    test_macro_f1=0.81,
    difference=None,
    p_value=None,
    verdict="leader",
    parameters=251_714,
    train_seconds=4.2,
    comprehensiveness=0.4,
    comprehensiveness_random=0.05,
    best_checkpoint=Path("sweep/0/checkpoints/best.ckpt"),
    runs=[],
)
LOSER = replace(LEADER, name="encoder=gru attention=none", test_accuracy=0.74, train_seconds=2.5)
LOSER = replace(LOSER, test_interval=(0.7, 0.78), difference=-0.07, p_value=0.01, verdict="worse")
COMPARISON = Comparison(
    Path("sweep"),
    [Leaderboard("yelp", [LEADER, LOSER], ["Ranked by validation accuracy."])],
    [LeftOut(Path("sweep/7"), "failed", MARKUP)],
)
PAGES = {
    "report": lambda: run_page(REPORT),
    "explanation": lambda: explanation_page([*SHORT, LONG]),
    "comparison": lambda: comparison_page(
        COMPARISON, [SideBySide({LEADER.name: SHORT, LOSER.name: SHORT}, [])]
    ),
}


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.mark.parametrize("name", PAGES)
def test_page_stands_alone_fits_a_phone_and_shows_markup_as_text(browser, tmp_path, name):
    path = tmp_path / "page.html"
    path.write_text(PAGES[name](), encoding="utf-8")
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    assert MARKUP in page.locator(".review").all_inner_texts()
    assert page.locator("script, img").count() == 0
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert complaints == []
    assert requests == [path.as_uri()]
