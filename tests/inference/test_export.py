import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
from omegaconf import OmegaConf

from lightning_attnsent import Predictor, conf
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
    network.evidence.counts.random_(9)
    network.temperature.fill_(0.5)
    state = {f"network.{name}": value for name, value in network.state_dict().items()}
    torch.save(card.to_checkpoint() | {"state_dict": state}, tmp_path / "model.ckpt")

    model, tokenizer, labels = export(tmp_path / "model.ckpt", tmp_path)
    ids = [e.ids for e in tokenizers.Tokenizer.from_file(str(tokenizer)).encode_batch(TEXTS)]
    inputs = {"tokens": [row + [0] * (200 - len(row)) for row in ids], "lengths": [*map(len, ids)]}
    found = onnxruntime.InferenceSession(model).run(["probabilities"], inputs)[0]
    np.testing.assert_allclose(
        found, Predictor.load(tmp_path / "model.ckpt").probabilities(TEXTS), atol=1e-4
    )
    assert json.loads(labels.read_bytes()) == card.labels


def test_the_documented_lines_run_without_pytorch(trained, tmp_path, python):
    export(trained, tmp_path / "model")
    page = (Path(__file__).parents[2] / "docs/prediction.md").read_text()
    program = next(
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "onnxruntime" in code
    )
    label, confidence = python(
        "-c", f"import sys; sys.modules['torch'] = None\n{program}"
    ).stdout.split()
    expected = Predictor.load(trained).predict("The food was great")[0]
    assert (label, float(confidence)) == (
        expected.label,
        pytest.approx(expected.confidence, abs=1e-4),
    )
