"""The pages of a real five-class sweep of long texts, in a real browser."""

import csv
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
from PIL import Image

from lightning_attnsent.inference.results import Explanation, Prediction, Word
from lightning_attnsent.reporting.heatmap import BLUE, ORANGE
from lightning_attnsent.reporting.leaderboard import publish, write_html
from lightning_attnsent.reporting.pages import explanation_page

MARKUP = '<script>alert(1)</script> <img src="x.png"> <unk> &amp; 很好吃 😍'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
CLASSES = {"very negative": "awful", "negative": "slow", "neutral": "fine"}
CLASSES |= {"positive": "friendly", "very positive": "wonderful"}
PAGES = ["comparison.html", "none #0/report.html", "explanation.html"]

# The elements that hide some of their content, or reach beyond the page.
CLIPPED = """[...document.querySelectorAll("html, main *:not(svg, svg *)")].filter(e =>
    e.clientWidth && e.scrollWidth > e.clientWidth + 1
    || getComputedStyle(e).overflowY != "visible" && e.scrollHeight > e.clientHeight + 1
).map(e => e.outerHTML.slice(0, 80))"""
# For each text, its colour and the backgrounds behind it, the nearest first.
COLOURS = """[...document.querySelectorAll("main *")].filter(e =>
    [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()) && e.tagName != "title"
).map(e => {
    const colours = [getComputedStyle(e)[e.tagName == "text" ? "fill" : "color"]];
    for (; e; e = e.parentElement) colours.push(getComputedStyle(e).backgroundColor);
    return colours.map(colour => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4));
})"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def sweep(browser, train, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sweep"), np.random.default_rng(0)
    with (folder / "reviews.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["text", "label"])
        for label, word in [*CLASSES.items()] * 20:
            words = rng.choice([*CLASSES.values(), word, "the", "plot", "was"], 60)
            table.writerow([" ".join([*words, MARKUP, "o" * 100]), label])
    data = ["data=file", f"data.path={folder / 'reviews.csv'}", "data.max_tokens=50"]
    for attention, seed in [("none", 0), ("none", 1), ("mean", 0)]:
        run = train(*data, "embedding=learned", f"attention={attention}", f"seed={seed}")
        run.rename(folder / f"{attention} #{seed}")
    publish(folder)
    words = [Word(0, 9, 1.0), Word(10, 15, -1.0)]
    said = Prediction("positive", 0.83, {"negative": 0.17, "positive": 0.83})
    text = f"wonderful awful {MARKUP}" + " and so on" * 900 + " THE END"
    page = explanation_page([Explanation(text, words, said, "deletion", signed=True)])
    (folder / "explanation.html").write_text(page, encoding="utf-8")
    return folder


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def luminance(colour):
    """As WCAG defines it."""
    shares = np.array(colour[:3]) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def contrast(text, *backgrounds):
    ground = np.full(3, 255.0)
    for *colour, alpha in reversed(backgrounds):
        ground = alpha * np.array(colour) + (1 - alpha) * ground
    darker, lighter = sorted([luminance(text), luminance(ground)])
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_stands_alone_hides_nothing_and_has_enough_contrast(page, sweep, name):
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((sweep / name).as_uri())
    assert MARKUP in page.locator(".review").first.inner_text()
    assert page.locator("script, img").count() == 0
    assert (complaints, requests) == ([], [(sweep / name).as_uri()])

    for media, width in [("screen", 1280), ("screen", 870), ("screen", 320), ("print", 700)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CLIPPED) == [], (media, width)
    for theme in ("light", "dark"):
        page.emulate_media(media="screen", color_scheme=theme)
        assert min(contrast(*colours) for colours in page.evaluate(COLOURS)) >= 4.5, theme


def test_the_comparison_links_to_every_run_wherever_it_is_written(page, sweep, tmp_path):
    write_html(publish(sweep), tmp_path / "elsewhere.html")
    for path in (tmp_path / "elsewhere.html", sweep / "comparison.html"):
        page.goto(path.as_uri())
        assert "More seeds are needed" in page.locator("h1 + p").inner_text()
        links = page.evaluate("[...document.links].map(link => link.href)")
        reached = {Path(url2pathname(urlsplit(link).path)) for link in links}
        assert reached == set(sweep.glob("*/report.html"))
    page.get_by_role("link", name="seed 1").click()
    assert page.title().endswith("seed1")
    assert page.locator(".confusion thead th").all_inner_texts() == list(CLASSES)


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="pdftoppm is not on PATH")
def test_default_printing_keeps_the_highlights_and_the_whole_text(page, sweep, tmp_path):
    page.emulate_media(color_scheme="dark")
    page.goto((sweep / "explanation.html").as_uri())
    pdf = tmp_path / "page.pdf"
    page.pdf(path=pdf)
    assert b"END" in subprocess.check_output(["pdftotext", pdf, "-"])
    subprocess.run(["pdftoppm", "-singlefile", "-r", "72", pdf, tmp_path / "page"], check=True)
    pixels = np.asarray(Image.open(tmp_path / "page.ppm"), dtype=int)
    assert all((np.abs(pixels - hue).max(axis=2) <= 2).sum() > 50 for hue in (BLUE, ORANGE))
    assert np.median(pixels) > 240
