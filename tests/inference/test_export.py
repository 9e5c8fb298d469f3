import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tokenizers
import torch
from omegaconf import OmegaConf

from lightning_attnsent import Predictor, UserError, conf
from lightning_attnsent.checkpoint import load_model
from lightning_attnsent.inference.export import export

CONF = Path(conf.__file__).parent
TEXTS = ["Great", "", "The plot wasn't bad at all :) " * 30, "好 rude staff"]


def choices(group):
    return pytest.mark.parametrize(
        group, sorted((CONF / group).glob("*.yaml")), ids=lambda p: p.stem
    )


@choices("encoder")
@choices("attention")
def test_onnx_matches_the_predictor_from_raw_text(trained, tmp_path, encoder, attention):
    encoder, attention = (OmegaConf.to_container(OmegaConf.load(p)) for p in (encoder, attention))
    card = replace(
        load_model(trained)[0],
        encoder=encoder | {"hidden_size": 6, "num_layers": 2},
        attention=attention,
        evidence={"order": 3, "buckets": 997},
        max_tokens=200,
    )
    torch.manual_seed(0)
    network = card.build()
    network.evidence.ratios.random_(-30, 30)
    network.temperature.fill_(0.5)
    network.decision_weights[1] = 3
    state = {f"network.{name}": value for name, value in network.state_dict().items()}
    torch.save(card.to_checkpoint() | {"state_dict": state}, tmp_path / "model.ckpt")

    model, tokenizer, labels, _ = export(tmp_path / "model.ckpt", tmp_path)
    ids = [e.ids for e in tokenizers.Tokenizer.from_file(str(tokenizer)).encode_batch(TEXTS)]
    inputs = {"tokens": [row + [0] * (200 - len(row)) for row in ids], "lengths": [*map(len, ids)]}
    found, decided = onnxruntime.InferenceSession(model).run(
        ["probabilities", "prediction"], inputs
    )
    predictor = Predictor.load(tmp_path / "model.ckpt")
    np.testing.assert_allclose(found, predictor.probabilities(TEXTS), atol=1e-4)
    assert [card.labels[i] for i in decided] == [p.label for p in predictor.predict(TEXTS)]
    assert json.loads(labels.read_bytes()) == card.labels


def test_the_readme_tells_the_scores_and_its_lines_run_without_pytorch(trained, tmp_path, python):
    export(trained, tmp_path / "model")
    page = (tmp_path / "model/README.md").read_text()
    metrics = json.loads((trained / "metrics.json").read_text())
    assert f"{metrics['rows/train']} rows" in page and f"{metrics['test/accuracy']:.3f}" in page
    program = next(
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "onnxruntime" in code
    )
    label, confidence = python(
        "-c", f"import sys; sys.modules['torch'] = None\n{program}", cwd=tmp_path / "model"
    ).stdout.split()
    expected = Predictor.load(trained).predict("The food was great")[0]
    assert (label, float(confidence)) == (
        expected.label,
        pytest.approx(expected.confidence, abs=1e-4),
    )


def test_an_export_replaces_its_own_readme_but_not_the_users(tmp_path):
    released = Path(__file__).parents[1] / "fixtures/format1.ckpt"
    assert export(released, tmp_path) == export(released, tmp_path)
    (tmp_path / "README.md").write_text("My project")
    with pytest.raises(UserError, match="would replace"):
        export(released, tmp_path)


def test_tables_stay_in_8_bits_and_still_match(train, hub_model, tmp_path):
    run = train("embedding=auto", f"embedding.name={hub_model}", "trainer.max_epochs=1")
    predictor, (model, *_) = Predictor.load(run), export(run, tmp_path)
    stored = {tuple(t.dims): t.data_type for t in onnx.load(model).graph.initializer}
    for table in (predictor.network.embedding.table.weight, predictor.network.evidence.ratios):
        assert stored[tuple(table.shape)] == onnx.TensorProto.INT8
    ids = predictor.tokenizer.segment(TEXTS[2]).ids.tolist()
    inputs = {"tokens": [ids], "lengths": [len(ids)]}
    (found,) = onnxruntime.InferenceSession(model).run(["probabilities"], inputs)
    np.testing.assert_allclose(found, predictor.probabilities(TEXTS[2]), atol=1e-4)
