"""docs/examples/translate.py, on a made-up corpus whose German moves the verb to the end."""

import gzip
import importlib.util
import itertools
import random
from pathlib import Path

import pytest

from lightning_attnsent.nn.kernels import Accelerated

NOUNS = {"bear": "Bär", "bird": "Vogel", "dog": "Hund", "fox": "Fuchs", "frog": "Frosch"}
VERBS = {"called": "gerufen", "found": "gefunden", "heard": "gehört", "seen": "gesehen"}
NAMES = ["Anna", "Ben", "Clara", "Emil", "Ida", "Otto"]
PAIRS = [
    (f"{name} has {verb} a {noun}.", f"{name} hat einen {NOUNS[noun]} {VERBS[verb]}.")
    for name, verb, noun in itertools.product(NAMES, VERBS, NOUNS)
]
random.Random(0).shuffle(PAIRS)
TRAIN, UNSEEN = PAIRS[20:], PAIRS[:20]


@pytest.fixture
def example(monkeypatch):
    path = Path(__file__).parents[1] / "docs/examples/translate.py"
    spec = importlib.util.spec_from_file_location("translate", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setattr(module, "BATCH", 16)
    monkeypatch.setattr(Accelerated, "fast", False)  # compiling would take longer than training
    return module


@pytest.fixture
def arguments(tmp_path):
    for side, language in enumerate(["en", "de"]):
        train, unseen = ("".join(f"{p[side]}\n" for p in part).encode() for part in (TRAIN, UNSEEN))
        (tmp_path / f"train.{language}.gz").write_bytes(gzip.compress(train))
        (tmp_path / f"unseen.{language}").write_bytes(unseen)
    return [*(str(tmp_path / n) for n in ("train", "unseen", "unseen")), f"--out={tmp_path}"]


@pytest.mark.parametrize("decoder", ["bahdanau", "luong", "none"])
def test_learns_to_translate_unseen_sentences(example, arguments, tmp_path, decoder):
    example.main([*arguments, f"--decoder={decoder}", "--epochs=10", f"--draw={UNSEEN[0][0]}"])

    written = (tmp_path / f"{decoder}.de").read_text(encoding="utf-8").splitlines()
    assert sum(text == german for text, (_, german) in zip(written, UNSEEN, strict=True)) >= 18
    assert (tmp_path / f"{decoder}.png").exists() == (decoder != "none")


def test_refuses_files_that_are_not_parallel(example, arguments, tmp_path, capsys):
    (tmp_path / "unseen.de").write_text("Eine Zeile.\n")
    with pytest.raises(SystemExit):
        example.main(arguments)
    assert "20 English and 1 German lines" in capsys.readouterr().err


def test_names_a_missing_file(example, arguments, tmp_path, capsys):
    (tmp_path / "train.de.gz").unlink()
    with pytest.raises(SystemExit):
        example.main(arguments)
    assert "train.de" in capsys.readouterr().err
