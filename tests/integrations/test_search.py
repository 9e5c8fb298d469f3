import signal
from pathlib import Path

import optuna
import pytest
import yaml
from processes import SMALL, fault, read, records, snapshot

from lightning_attnsent.integrations.launching import JobResult, Pool
from lightning_attnsent.integrations.study import NAME, storage


@pytest.fixture
def search(tiny):
    fixed = [override for override in tiny if not override.startswith("optimizer.lr")]
    return ["sweep=optuna", *fixed, *SMALL, "hydra.sweep.dir=sweep"]


def trials(folder):
    return optuna.load_study(study_name=NAME, storage=storage(folder / "sweep")).trials


def test_a_resumed_search_repeats_no_trial(python, command, search, tmp_path, capsys):
    struck = tmp_path / "struck"
    search += fault(kind="SIGKILL", epoch=2, once=struck)
    struck.touch()
    assert command(*search, "hydra.sweeper.n_trials=1") == 0
    ((first, _),) = records(tmp_path / "sweep").values()
    before = snapshot(first)

    struck.unlink()
    (tmp_path / "sweep/study.log.lock").symlink_to("sweep/study.log")  # as a kill may leave it
    killed = python("train.py", *search, "hydra.sweeper.n_trials=3", check=False)
    assert killed.returncode == -signal.SIGKILL
    interrupted = trials(tmp_path)[1].params
    assert command("-m", *search, "hydra.sweeper.n_trials=3") == 0

    found = trials(tmp_path)
    assert [trial.state.name for trial in found] == ["COMPLETE"] * 3
    assert found[1].params == interrupted
    assert len({trial.params["optimizer.lr"] for trial in found}) == 3
    assert "encoder.hidden_size" not in interrupted  # the command line fixed it
    assert len(records(tmp_path / "sweep")) == 3 and snapshot(first) == before
    assert found[0].value == read(first / "metrics.json")["val/loss"]
    assert "Best of 3 trials" in capsys.readouterr().out
    assert "other settings" in command(*search, "data.batch_size=8")


def test_only_the_winner_is_tested(command, search, tmp_path, capsys):
    assert command(*search, "hydra.sweeper.n_trials=3", "report.test=true") == 0
    printed = capsys.readouterr().out
    winner = min(trials(tmp_path), key=lambda trial: trial.value)
    (tested,) = (path.parent for path in tmp_path.glob("sweep/*/predictions.csv"))
    assert tested.name.startswith(f"trial_{winner.number}_")
    for path in tmp_path.glob("sweep/*/metrics.json"):
        assert ("test/accuracy" in read(path)) == (path.parent == tested)
    assert read(tested / "metrics.json")["val/loss"] == winner.value
    assert printed.count("Test accuracy") == 1 and "Jobs: 3 finished." in printed


def test_many_cores_still_leave_four_rounds(command, search, monkeypatch):
    rounds = []

    def run(pool, jobs):
        rounds.append(len(jobs))
        return [JobResult("pruned")] * len(jobs)

    monkeypatch.setattr(Pool, "width", 48)
    monkeypatch.setattr(Pool, "check", lambda pool, jobs: None)
    monkeypatch.setattr(Pool, "run", run)
    assert command(*search) == 0
    assert rounds == [10] * 4


def test_a_lagging_trial_is_pruned_and_can_be_resumed_alone(command, search, tmp_path):
    search += ["callbacks.pruning.startup_trials=1", "callbacks.pruning.warmup_epochs=0"]
    assert command(*search, "hydra.sweeper.n_trials=1") == 0
    journal = storage(tmp_path / "sweep")
    study = optuna.load_study(study_name=NAME, storage=journal)
    unbeatable = optuna.create_trial(value=0.0, intermediate_values={1: 0.0, 2: 0.0})
    study.add_trials([unbeatable] * 2)

    assert command(*search, "hydra.sweeper.n_trials=4") == 0
    assert trials(tmp_path)[3].state.name == "PRUNED"
    (pruned,) = (tmp_path / "sweep").glob("trial_3_*")
    assert read(pruned / "run.json")["status"] == "pruned"
    assert command(f"resume={pruned}") == 0
    assert read(pruned / "run.json")["status"] == "finished"


def test_trials_that_diverge_are_marked_failed(command, search, tmp_path):
    assert command(*search, *fault(kind="nan"), "hydra.sweeper.n_trials=2") == 1
    assert [trial.state.name for trial in trials(tmp_path)] == ["FAIL"] * 2


def test_the_wandb_sweep_file_gives_valid_overrides(command, tiny, tmp_path, monkeypatch):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    sweep = yaml.safe_load(
        (Path(__file__).parents[2] / "docs/examples/wandb_sweep.yaml").read_bytes()
    )
    assert sweep["command"][-1] == "${args_no_hyphens}"
    ranges = {
        key: spec.get("values") or [spec["min"], spec["max"]]
        for key, spec in sweep["parameters"].items()
    }
    for i in range(max(map(len, ranges.values()))):
        point = {key: {"value": values[i % len(values)]} for key, values in ranges.items()}
        arguments = create_sweep_command_args({"args": point})["args_no_hyphens"]
        monkeypatch.setenv("WANDB_RUN_ID", f"agent{i}")
        arguments += ["trainer.max_epochs=1", f"hydra.run.dir=run{i}"]
        assert command(*tiny, *SMALL, *arguments) == 0
        assert sweep["metric"]["name"] in read(tmp_path / f"run{i}/metrics.json")
        assert read(tmp_path / f"run{i}/run.json")["wandb_id"] == f"agent{i}"
