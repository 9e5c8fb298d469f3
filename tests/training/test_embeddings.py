import shutil
import ssl

import numpy as np
import pytest
import torch

from lightning_attnsent import Predictor, UserError
from lightning_attnsent.checkpoint import load_model
from lightning_attnsent.inference.export import export
from lightning_attnsent.nn import contextual
from lightning_attnsent.text.pretrained import text_vectors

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
    covariance = table.T.cov()  # principal components, untouched by training
    torch.testing.assert_close(covariance, covariance.diag().diag())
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
    assert (great - the)[1] / (great - the)[0] == pytest.approx(-2)
    assert "vectors cover 0.1% of the vocabulary" in capsys.readouterr().out


def test_reading_vectors_leaves_tls_verification_on_and_sees_an_edit(tmp_path):
    for value in (1, 2):
        (tmp_path / "v.txt").write_text(f"a {value} 0 0\nb 0 0 0\n")
        assert text_vectors(tmp_path / "v.txt", "").table[0, 0] == value
    assert ssl._create_default_https_context().verify_mode == ssl.CERT_REQUIRED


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

    monkeypatch.setattr(contextual, "_transformer", lambda *_: pytest.fail("not from the cache"))
    again = train(*overrides, tiny=QUICK)
    assert (again / "predictions.csv").read_text() == (run / "predictions.csv").read_text()
