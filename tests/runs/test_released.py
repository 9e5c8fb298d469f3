"""What any release stored must open whole. See fixtures/make_runs.sh."""

import pytest
import torch
from processes import read, snapshot

from lightning_attnsent import Predictor
from lightning_attnsent.runs.migrations import with_current_targets
from lightning_attnsent.training.settings import factory

every_format = pytest.mark.parametrize("released", [1, 2], indirect=True)


def history(run):
    return torch.load(run / "checkpoints/last.ckpt")["callbacks"]["History"]["rows"]


@every_format
def test_every_released_model_keeps_its_predictions(released):
    for run, expected in read(released / "expected.json").items():
        found = [p.probabilities for p in Predictor.load(released / run).predict(list(expected))]
        assert found == [pytest.approx(p, abs=1e-5) for p in expected.values()]


@every_format
def test_a_finished_run_is_left_alone_until_more_epochs_are_asked_for(train, released):
    run = released / "finished"
    files, epochs = snapshot(run), history(run)
    train(f"resume={run}")
    assert snapshot(run) == files
    train(f"resume={run}", "trainer.max_epochs=5", f"data.path={released}/reviews.csv")
    assert history(run)[:3] == epochs and len(history(run)) == 5
    assert history(run)[3]["train/loss"] < epochs[0]["train/loss"]  # it did not start again
    assert Predictor.load(run).labels == ["++", "--"]


@every_format
def test_an_interrupted_run_is_finished(train, released):
    run = released / "interrupted"
    epochs, wandb_id = history(run), read(run / "run.json")["wandb_id"]
    train(f"resume={run}", f"trainer.max_epochs={len(epochs) + 2}")
    assert history(run)[:-2] == epochs
    record = read(run / "run.json")
    assert (record["status"], record["format"], record["wandb_id"]) == ("finished", 2, wandb_id)


@pytest.mark.parametrize(
    "target",
    [
        *("data.vocabulary.Words", "data.torchtext_support.BasicEnglish"),
        *("data.pretrained.HubTokenizer", "data.splits.Splitter", "sweeps.pruning.Pruning"),
        *(f"data.sources.{n}" for n in ("Sample", "OwnFiles", "UciSentences", "Imdb")),
        *(f"training.embeddings.{n}" for n in ("Learned", "HubTable", "WordVectors", "Contextual")),
        *("data.sources.YelpReviews", "training.losses.squared_error"),
    ],
)
def test_every_target_of_the_released_configs_is_found(target):
    node = with_current_targets({"_target_": f"lightning_attnsent.{target}"})
    assert factory("", node).func.__name__ == target.rpartition(".")[2]
