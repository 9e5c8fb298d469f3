import csv
import json
import random
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins import MixedPrecision

from lightning_attnsent import Predictor, UserError, conf
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.training import fit, settings

SHIPPED = sorted(
    f"{path.parent.name}={path.stem}"
    for path in Path(conf.__file__).parent.glob("*/*.yaml")
    # The tests of sweeps compose theirs, and embedding=minilm chooses the pretrained tokenizer.
    # teacher= and init= choose defaults_for.
    if path.parent.name not in ("hydra", "sweep", "defaults_for") and path.stem != "pretrained"
)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def predictions(folder):
    with (folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("choice", SHIPPED)
def test_every_shipped_config_composes_and_fits_its_targets(choice):
    found = compose_settings([choice])
    nodes = [found.data.source, found.data.split, found.tokenizer, found.embedding, found.encoder]
    assert all(
        callable(settings.factory("", node)) for node in [*nodes, found.attention, found.optimizer]
    )


def test_encoder_and_attention_override_the_preset():
    found = compose_settings(["model=bilstm_bahdanau", "attention=mean"])
    assert found.encoder["bidirectional"] and found.attention["_target_"].endswith("Mean")


def test_the_scores_are_those_of_the_best_checkpoint(train):
    folder = train("trainer.max_epochs=12", "stopping.patience=null")
    scores, rows = metrics(folder), predictions(folder)
    last = torch.load(folder / "checkpoints/last.ckpt", weights_only=True)["callbacks"]["History"][
        "rows"
    ]
    assert scores["best_epoch"] < len(last) == 12
    assert scores["val/loss"] == min(row["val/loss"] for row in last)
    found = Predictor.load(folder).predict(row["text"] for row in rows)
    assert [p.confidence for p in found] == pytest.approx(
        [float(r["confidence"]) for r in rows], abs=1e-5
    )
    right = sum(p.label == row["label"] for p, row in zip(found, rows, strict=True))
    assert scores["test/accuracy"] == right / scores["rows/test"] > 0.62


@pytest.mark.parametrize(
    "schedule",
    [
        ["+trainer.val_check_interval=7", "trainer.max_epochs=6"],
        ["+trainer.max_steps=10"],
        ["+trainer.max_steps=40", "+trainer.check_val_every_n_epoch=3"],
        ["+trainer.check_val_every_n_epoch=5"],
    ],
)
def test_the_kept_weights_are_the_validated_ones_whenever_validation_runs(tiny, schedule):
    found = compose_settings([*tiny, *schedule])
    data = fit.load_data(found)
    fitted = fit.fit(found, data)
    least = min(row["val/loss"] for row in fitted.history if "val/loss" in row)
    assert fitted.outcome(data, data.splits.val).scores()["loss"] == pytest.approx(least, abs=1e-5)
    assert "val/loss" in fitted.history[-1]


def test_predictions_name_their_rows_in_the_source(trained):
    with (Path(conf.__file__).parents[1] / "data/sample.csv").open(encoding="utf-8") as file:
        source = list(csv.DictReader(file))
    assert all(row["text"] == source[int(row["row"]) - 1]["text"] for row in predictions(trained))


def test_a_final_model_is_validated_but_not_tested(train):
    folder = train("data.split.test_fraction=0", "logger=wandb")
    scores = metrics(folder)
    assert (scores["rows/train"], scores["rows/val"], scores["rows/test"]) == (1080, 120, 0)
    assert not any(key.startswith("test/") for key in scores)
    assert Predictor.load(folder).network.temperature != 1


def test_a_seeded_run_repeats_exactly_and_another_seed_does_not(train):
    options = [
        "ngram_evidence=2",
        "regularization.adversarial=0.1",
        "regularization.word_dropout=0.1",
    ]
    first, again, other = (predictions(train(f"seed={seed}", *options)) for seed in (0, 0, 1))
    assert first == again != other


def write_reviews(path, labels):
    """Noise words, and one word that tells the label in four rows of five."""
    rng = random.Random(0)
    rows = [
        "".join(f"w{rng.randrange(200)} " for _ in range(6))
        + f"cue{label}" * (rng.random() < 0.8)
        + f",{label}"
        for label in labels
    ]
    path.write_text("\n".join(["review,stars", *rows]))
    return ["data=file", f"data.path={path}"]


@pytest.mark.parametrize("labels", [["-1", "1"], ["1", "2", "10"], ["Bad", "good", "so so"]])
def test_labels_come_back_as_written(train, tmp_path, labels):
    predictor = Predictor.load(
        train(*write_reviews(tmp_path / "r.csv", labels * 200), "trainer.max_epochs=5")
    )
    assert predictor.labels == labels
    assert [
        p.label for p in predictor.predict(f"w1 w2 w3 w4 w5 w6 cue{x}" for x in labels)
    ] == labels


def test_a_minority_of_one_in_twenty_is_learned_by_default(train, tmp_path):
    data = write_reviews(tmp_path / "r.csv", ["a"] * 950 + ["b"] * 50)
    folder = train(*data, tiny=["logger=none", "trainer.enable_progress_bar=false"])
    assert metrics(folder)["test/macro_f1"] > 0.85


def test_a_model_no_better_than_the_majority_says_so(train, capsys):
    folder = train("optimizer.lr=0", "trainer.max_epochs=1")
    assert "majority class" in capsys.readouterr().out
    assert "majority class" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    "override",
    [
        "data.batch_size=big",
        "encoder.hidden_size=0",
        "+encoder.hiden_size=3",
        "regularization.dropout=1.5",
        "optimizer.lr=fast",
        "data.split.val_fraction=2",
        "embedding.size=-1",
        "seed=-1",
        "+epochs=3",
        "+regularization.dropuot=0.5",
        "+data.test_path=test.csv",
        "data.path=reviews.csv",
        "+trainer.logger=false",
        "trainer.precision=fp16",
    ],
)
def test_a_mistyped_setting_is_named(train, override):
    with pytest.raises(UserError, match=override.lstrip("+").partition("=")[0]):
        train(override)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_names_the_remedy(train):
    with pytest.raises(UserError, match="trainer=cpu"):
        train("trainer=gpu")


def test_bfloat16_training_learns(train):
    assert (
        metrics(train("trainer.precision=bf16-mixed", "trainer.max_epochs=4"))["test/accuracy"]
        > 0.6
    )


def test_scaled_gradients_are_clipped_at_their_true_norm(tiny):
    """What 16-mixed does on CUDA, a fused optimiser under a gradient scaler, run on the CPU."""
    norms = []
    for scale in (1.0, 256.0):
        found = compose_settings(tiny)
        data = fit.load_data(found)
        module = fit.build_module(found, data)
        precision = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=scale))
        options = {"logger": False, "enable_checkpointing": False, "limit_val_batches": 0}
        Trainer(
            accelerator="cpu", plugins=[precision], max_steps=1, gradient_clip_val=0.01, **options
        ).fit(module, data)
        norms.append(torch.nn.utils.get_total_norm([p.grad for p in module.parameters()]).item())
    assert norms == pytest.approx([0.01, 0.01], rel=0.01)


def test_the_tutorial_prints_20_sentences_of_real_yelp(train, real_data, capsys):
    overrides = ["experiment=tutorial", f"data.path={real_data}/uci", "trainer.max_epochs=1"]
    scores = metrics(train(*overrides, tiny=["logger=none"]))
    lines = capsys.readouterr().out.splitlines()
    assert (scores["rows/train"], scores["rows/val"], scores["rows/test"]) == (800, 0, 200)
    assert sum(line.startswith("Prediction: ") and "true label: " in line for line in lines) == 20
