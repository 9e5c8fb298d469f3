import shutil

import numpy as np
import pytest
import torch

from lightning_attnsent import Predictor, UserError
from lightning_attnsent.checkpoint import load_model
from lightning_attnsent.data.sources import InMemory
from lightning_attnsent.inference.running import probabilities_of
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.text.choosing import AutoTokenizer
from lightning_attnsent.text.pretrained import require_unchanged, resolve_revision
from lightning_attnsent.training.fit import fit, load_data

QUICK = ["data=file", "embedding.size=8", "encoder.hidden_size=8", "optimizer.lr=0.03"]
QUICK += ["trainer.max_epochs=6", "trainer.enable_progress_bar=false", "trainer=cpu"]
EMOJI = [f"the food {n}{face}" for n in "abcdefghijklmnopqrstuvwxyz" for face in "😍😡"]


@pytest.fixture
def fitted(caplog):
    caplog.set_level("INFO", "lightning_attnsent")

    def run(texts, *overrides):
        settings = compose_settings([*QUICK, *overrides])
        data = load_data(settings, InMemory(texts, ["good", "bad"] * (len(texts) // 2)))
        return fit(settings, data), data

    return run


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], "Learned Words one-way Bahdanau"),
        (["data=file"], "Auto AutoTokenizer two-way Bahdanau"),
        (["data=file", "model=gru"], "Auto AutoTokenizer one-way NoAttention"),
        (["data=file", "encoder=gru", "attention=mean"], "Auto AutoTokenizer one-way Mean"),
        (["data=file", "embedding=learned"], "Learned Words two-way Bahdanau"),
        (["data=file", "tokenizer=words"], "Auto Words two-way Bahdanau"),
        (["data=file", "embedding=minilm"], "HubTable HubTokenizer two-way Bahdanau"),
    ],
)
def test_own_files_have_their_own_defaults_and_explicit_choices_hold(overrides, expected):
    settings = compose_settings(overrides)
    nodes = settings.embedding, settings.tokenizer, settings.attention
    embedding, tokenizer, attention = (node["_target_"].split(".")[-1] for node in nodes)
    ways = "two-way" if settings.encoder["bidirectional"] else "one-way"
    assert f"{embedding} {tokenizer} {ways} {attention}" == expected


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (["The food, good!", "@someone bad food http://example.org #nevermore", "👍"], True),
        (["Très déçu par le repas", "Sehr gutes Essen"], False),
        (["很好吃", "Очень вкусно"], False),
        (["good food"] * 3 + ["Sehr gutes Essen"], False),
    ],
)
def test_the_model_suits_the_language(hub_model, tmp_path, texts, english):
    other = shutil.copytree(hub_model, tmp_path / "multilingual")
    chosen = AutoTokenizer(str(hub_model), str(other), None, None, None, True).chosen_for(texts)
    assert chosen.name == str(hub_model if english else other)


def test_the_choice_is_told_and_recorded_and_emoji_are_learned(fitted, hub_model, caplog):
    result, data = fitted(EMOJI, f"tokenizer.english={hub_model}")
    assert result.model.card.pretrained["name"] == str(hub_model)
    assert f"those of {hub_model}" in caplog.text and "look English" in caplog.text
    assert result.outcome(data, data.splits.test).scores()["accuracy"] == 1


def test_without_a_network_the_table_is_learned_and_saved_as_it_was_tested(
    fitted, caplog, tmp_path
):
    result, data = fitted(EMOJI)
    assert "learned from scratch" in caplog.text and "could not be downloaded" in caplog.text
    assert result.model.card.pretrained is None
    result.model.save(tmp_path / "model.ckpt")
    saved = load_model(tmp_path / "model.ckpt").network
    assert saved.embedding.table.codes.dtype == saved.evidence.ratios.dtype == torch.int8
    tested = probabilities_of(result.model.network, data.tokenizer.encode(EMOJI))
    assert np.array_equal(Predictor.load(tmp_path / "model.ckpt").probabilities(EMOJI), tested)


def test_coverage_does_not_count_a_script_that_the_table_lacks(fitted, hub_model, caplog):
    texts = [f"food {chr(0x4E00 + n)}好吃" for n in range(40)]
    fitted(texts, f"embedding.name={hub_model}", "trainer.max_epochs=1")
    assert "cover 25.0% of the training tokens. embedding=auto picks" in caplog.text


def test_a_local_transformer_must_not_change(hub_model, tmp_path):
    folder = shutil.copytree(hub_model, tmp_path / "model")
    revision = resolve_revision(str(folder), None)
    require_unchanged(str(folder), revision)
    (folder / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(UserError, match="has changed"):
        require_unchanged(str(folder), revision)
