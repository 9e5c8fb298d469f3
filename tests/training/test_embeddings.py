import re
import shutil
import zipfile

import numpy as np
import pytest
from processes import read

from lightning_attnsent import Predictor, UserError
from lightning_attnsent.checkpoint import load_model
from lightning_attnsent.inference.export import export
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.nn import contextual
from lightning_attnsent.storage import cache_dir
from lightning_attnsent.text.vectors import text_vectors
from lightning_attnsent.training.fit import fit, load_data

QUICK = [
    "trainer.max_epochs=1",
    "logger=none",
    "trainer.enable_progress_bar=false",
    "encoder.hidden_size=8",
]


def test_a_hub_table_gives_a_checkpoint_that_needs_no_model_files(train, hub_model, tmp_path):
    copy = shutil.copytree(hub_model, tmp_path / "model")
    run = train("embedding=minilm", f"embedding.name={copy}", "embedding.frozen=true")
    shutil.rmtree(copy)
    card, network = load_model(run)
    table = network.embedding.table.weight
    assert table.shape[1] == 8 and card.pretrained["revision"]
    assert len(Predictor.load(run).explain("Goodness me").words) == 2


@pytest.mark.parametrize("header", ["", "3 3\n"])
def test_text_vectors_load_and_report_their_coverage(train, tmp_path, capsys, header):
    (tmp_path / "v.txt").write_text(f"{header}the 1 2 0\nGreat 3 -2 0\nzzyzx 5 6 0\n")
    run = train(
        "embedding=glove", f"embedding.path={tmp_path}/v.txt", "embedding.frozen=true", tiny=QUICK
    )
    predictor = Predictor.load(run)
    the, great = predictor.network.embedding.table.weight[
        predictor.tokenizer.segment("the great").ids
    ]
    assert (great - the)[1] / (great - the)[0] == pytest.approx(-2, abs=0.05)
    assert re.search(r"vectors cover \d\.\d% of the training tokens", capsys.readouterr().out)


def test_reading_vectors_sees_an_edit(tmp_path):
    for value in (1, 2):
        (tmp_path / "v.txt").write_text(f"a {value} 0 0\nb 0 0 0\n")
        assert text_vectors(tmp_path / "v.txt", "").table[0, 0] == value


def test_vectors_come_from_the_named_file_of_a_zip_and_a_word_may_hold_spaces(tmp_path):
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        archive.writestr("small.txt", "a 1 2 \n. . . 3 4 \n")
        archive.writestr("binary.txt", b"2 2\na \x00\x01 \xff\xfe")
    found = text_vectors(tmp_path / "v.zip", "small")
    assert found.table[found.rows[". . ."]].tolist() == [3, 4]
    with pytest.raises(UserError, match="holds no file large"):
        text_vectors(tmp_path / "v.zip", "large")
    with pytest.raises(UserError, match="binary vectors"):
        text_vectors(tmp_path / "v.zip", "binary")


def test_contextual_states_are_computed_once_and_long_texts_are_read_in_windows(
    train, hub_model, tmp_path, monkeypatch
):
    overrides = [
        "embedding=contextual",
        f"embedding.name={hub_model}",
        "report.faithfulness_rows=0",
    ]
    run = train(*overrides, tiny=QUICK)
    texts = ["good", "bad food " * 100]
    predictor = Predictor.load(run)
    alone = np.concatenate([predictor.probabilities(text) for text in texts])
    np.testing.assert_allclose(predictor.probabilities(texts), alone, atol=1e-5)
    with pytest.raises(UserError, match="embedding=minilm"):
        export(run, tmp_path)

    entry = next(path for path in (cache_dir() / "states").rglob("*") if path.is_file())
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-32])  # one token less
    train(*overrides, tiny=QUICK)
    assert entry.stat().st_size == len(whole)

    monkeypatch.setattr(contextual, "_transformer", lambda *_: pytest.fail("not from the cache"))
    settings = compose_settings([*overrides, *QUICK])
    data = load_data(settings)
    again = fit(settings, data).outcome(data, data.splits.test)
    assert again.scores()["loss"] == pytest.approx(read(run / "metrics.json")["test/loss"])


def test_the_cache_gets_no_states_of_changed_texts(train, hub_model, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNSENT_CACHE", str(tmp_path))
    rows = ["data.split.train_rows=60", "data.split.test_rows=20"]
    model = ["embedding=contextual", f"embedding.name={hub_model}"]
    train(*model, *rows, "regularization.word_dropout=0.3", tiny=QUICK)  # and explains test rows
    assert len(list(tmp_path.glob("states/*/*"))) == 80


@pytest.mark.parametrize("embedding", ["minilm", "contextual"])
@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json"])
def test_a_damaged_file_of_a_model_is_named(train, hub_model, tmp_path, embedding, file):
    folder = shutil.copytree(hub_model, tmp_path / "model")
    (folder / file).write_text("oid sha256:4d7a\nsize 133466304\n")
    with pytest.raises(UserError, match=f"{file} is damaged"):
        train(f"embedding={embedding}", f"embedding.name={folder}", tiny=QUICK)
