import subprocess

import numpy as np
import pytest
import torch

from lightning_attnsent import Predictor
from lightning_attnsent.checkpoint import Model, load_model
from lightning_attnsent.data.seen import Seen, keys_of
from lightning_attnsent.data.sources import InMemory, Sample
from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations import init_config
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.training.building import build_module
from lightning_attnsent.training.fit import fit, load_data

SAMPLE = Sample().load().train
QUIET = ["trainer=cpu", "logger=none", "trainer.enable_progress_bar=false", "trainer.max_epochs=1"]


def starting(run, *overrides, source=None):
    """The data, and the module before its first step."""
    settings = compose_settings([f"init={run}", *overrides])
    data = load_data(settings, source)
    return data, build_module(settings, data)


def probabilities(module, data, texts):
    return Predictor(module.network, data.tokenizer, data.splits.labels).probabilities(texts)


@pytest.fixture(scope="module")
def with_evidence(train):
    return train("ngram_evidence=2")


@pytest.mark.parametrize("evidence", [0, 2])
def test_training_starts_from_the_earlier_predictions(trained, evidence):
    data, module = starting(trained, f"ngram_evidence={evidence}")
    expected = Predictor.load(trained).probabilities(SAMPLE.texts[:50])
    assert probabilities(module, data, SAMPLE.texts[:50]) == pytest.approx(expected, abs=1e-5)


def test_a_few_new_rows_do_not_erase_the_earlier_evidence(with_evidence):
    few = InMemory([f"Well, {text}" for text in SAMPLE.texts[::20]], SAMPLE.labels[::20])
    data, module = starting(with_evidence, source=few)
    expected = Predictor.load(with_evidence).probabilities(SAMPLE.texts[:50])
    assert probabilities(module, data, SAMPLE.texts[:50]) == pytest.approx(expected, abs=1e-5)
    assert module.held_out is None


def test_a_second_small_update_still_keeps_the_evidence(with_evidence, tmp_path):
    few = InMemory([f"Well, {text}" for text in SAMPLE.texts[::20]], SAMPLE.labels[::20])
    _, first = starting(with_evidence, source=few)
    Model(first.card, first.network).save(tmp_path / "first.ckpt")
    _, second = starting(tmp_path / "first.ckpt", "encoder=gru", source=few)
    assert second.network.evidence.ratios.equal(load_model(with_evidence).network.evidence.ratios)


def test_new_classes_get_a_head_that_already_fits(trained):
    names = {"negative": "sad", "positive": "happy"}  # in the other order
    labels = [names[label] if i % 30 else "unsure" for i, label in enumerate(SAMPLE.labels)]
    data, module = starting(trained, "ngram_evidence=2", source=InMemory(SAMPLE.texts, labels))
    found = probabilities(module, data, SAMPLE.texts).argmax(axis=1)
    before = Predictor.load(trained).probabilities(SAMPLE.texts).argmax(axis=1)
    assert data.splits.labels == ["happy", "sad", "unsure"]
    assert (found == 1 - before).mean() > 0.85


def test_new_classes_leave_the_upper_layers_of_the_encoder_as_they_were(train):
    run = train("encoder.num_layers=2", "encoder.hidden_size=24", "embedding.size=8")
    _, module = starting(run, source=InMemory(SAMPLE.texts, ["a", "b", "c"] * 400))
    earlier = load_model(run).network.encoder.layers[1].state_dict()
    torch.testing.assert_close(module.network.encoder.layers[1].state_dict(), earlier)


def test_each_kind_of_evidence_keeps_its_weights_when_longer_ngrams_are_added(with_evidence):
    _, module = starting(with_evidence, "ngram_evidence=3")
    networks = load_model(with_evidence).network, module.network
    before, now = (network.encoder.layers[0][0].weight_ih_l0.T for network in networks)
    assert now[:-2].equal(before[:-1]) and not now[-2].any()
    assert now[-1].equal(before[-1])  # the spelling's


def test_known_texts_never_validate_and_those_in_the_test_are_reported(train, trained):
    run = train(f"init={trained}", "seed=1", tiny=QUIET)
    data, _ = starting(trained, "seed=1")
    before = Seen.unpack(load_model(trained).card.facts.seen)
    assert not np.isin(keys_of(data.splits, data.splits.val), before.train).any()
    known = np.isin(keys_of(data.splits, data.splits.test), before.train).sum()
    assert known > 100
    assert f"trained on {known} of the 240 test rows" in (run / "report.html").read_text("utf-8")
    assert set(Seen.unpack(load_model(run).card.facts.seen).train) > set(before.train)


def test_a_released_checkpoint_can_be_continued_with_a_caveat(request):
    released = request.config.rootpath / "tests/fixtures/format1-evidence.ckpt"
    settings = compose_settings([f"init={released}", *QUIET])
    data = load_data(settings)
    assert "not known which texts" in data.corpus.caveats[-1]
    assert fit(settings, data).model.card.tokenizer == load_model(released).card.tokenizer


def test_overrides_hold_or_are_refused(trained):
    typed = ["optimizer.lr=0.5", "embedding.frozen=true", "encoder.hidden_size=16"]
    _, module = starting(trained, *typed)
    assert module.settings.optimizer["lr"] == 0.5
    assert not list(module.network.embedding.parameters())
    for override in ("encoder.hidden_size=32", "attention=mean"):
        with pytest.raises(UserError, match=f"Drop {override}"):
            starting(trained, override)


def test_the_general_model_is_built_once(trained, tmp_path, monkeypatch, caplog):
    """The real command, on a small folder in IMDB's layout and with one of our runs as teacher."""
    for i, (text, label) in enumerate(zip(SAMPLE.texts[::6], SAMPLE.labels[::6], strict=True)):
        part = f"{'train' if i % 8 else 'test'}/{label[:3]}" if i % 4 == 0 else "train/unsup"
        (tmp_path / part).mkdir(parents=True, exist_ok=True)
        (tmp_path / part / f"{i}_0.txt").write_text(text, "utf-8")
    commands, run = [], subprocess.run

    def with_a_local_teacher(command, check):
        commands.append(command)
        return run([*command, f"teacher={trained}", *QUIET[2:], "fast_kernels=false"], check=check)

    monkeypatch.setattr(init_config.subprocess, "run", with_a_local_teacher)
    first = compose_settings(["init=general", f"general_path={tmp_path}"])
    assert compose_settings(["init=general"]).init == first.init
    assert len(commands) == 1
    assert "minutes" in caplog.text
    assert load_model(first.init).card.facts.scores["rows/train"] > 90
