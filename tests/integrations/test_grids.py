import os
import re

import pytest
from joblib import cpu_count
from processes import SMALL, WITNESS, assert_same_result, fault, read, records, snapshot


@pytest.fixture
def grid(tiny):
    return [*tiny, "-m", *SMALL, "hydra.sweep.dir=sweep"]


def test_failing_jobs_do_not_stop_a_parallel_sweep(python, grid, tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    done = python(
        *("train.py", *grid, WITNESS, *fault(kind="SIGKILL", seed=2), "seed=0,-1,1,2"),
        *("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "trainer.enable_progress_bar=true"),
        check=False,
        env=environment,
    )
    jobs = records(tmp_path / "sweep")
    assert {name: record["status"] for name, (_, record) in jobs.items()} == {
        "seed=0": "finished",
        "seed=-1": "failed",
        "seed=1": "finished",
        "seed=2": "failed",
    }
    assert "died" in jobs["seed=2"][1]["error"]
    assert done.returncode == 1
    assert "[seed=-1] Error: seed=-1" in done.stderr
    assert "Not scored: 2 failed" in done.stdout and "Jobs: 2 finished, 2 failed" in done.stdout
    assert "Epoch" not in done.stdout
    share = max(1, cpu_count() // 2)
    assert read(jobs["seed=0"][0] / "rank0.json")["threads"] == [share, str(share)]
    assert all((tmp_path / f"sweep/comparison.{kind}").exists() for kind in ("json", "md", "html"))


def test_a_wider_sweep_skips_finished_jobs_and_continues_the_others(command, train, grid, tmp_path):
    grid += fault(kind="SIGTERM", epoch=2, seed=1, once=tmp_path / "struck")
    assert command(*grid, "attention=mean", "seed=0,1") == 143
    jobs = records(tmp_path / "sweep")
    assert [jobs[f"seed={s}"][1]["status"] for s in (0, 1)] == ["finished", "interrupted"]
    finished = snapshot(jobs["seed=0"][0])

    assert command(*grid, "seed=0,1", "attention=none,mean") == 0
    assert snapshot(jobs["seed=0"][0]) == finished
    assert len(records(tmp_path / "sweep")) == 4
    assert_same_result(jobs["seed=1"][0], train(*SMALL, "attention=mean", "seed=1"))


def test_job_two_equals_the_same_job_alone(command, train, grid, tmp_path, capsys):
    assert command(*grid, *fault(kind="bug", seed=1), "seed=0,1,2") == 1
    assert "ZeroDivisionError: a bug" in capsys.readouterr().err
    assert_same_result(records(tmp_path / "sweep")["seed=2"][0], train(*SMALL, "seed=2"))


def test_folders_are_plain_and_distinct_whatever_the_overrides(command, grid, tmp_path):
    paths = "data.path=../a/reviews.csv,../b/reviews.csv,'é, [x]=y'," + "long" * 50
    assert command(*grid, "data=file", paths) == 1
    names = [folder.name for folder, _ in records(tmp_path / "sweep").values()]
    assert len(set(names)) == 4
    assert all(re.fullmatch(r"[\w.-]{1,73}", name, re.ASCII) for name in names)
    assert sum(name.startswith("data.path-reviews.csv_") for name in names) == 2


def test_a_numbered_folder_is_not_overwritten_by_another_job(command, grid, tmp_path):
    grid += ["hydra.sweep.subdir=${hydra.job.num}"]
    assert command(*grid, "seed=0") == 0
    before = snapshot(tmp_path / "sweep/0")
    assert command(*grid, "seed=1") == 1
    assert snapshot(tmp_path / "sweep/0") == before


def test_submitit_runs_a_sweep(command, grid, tmp_path):
    pytest.importorskip("submitit")
    assert command(*grid, "hydra/launcher=submitit_local") == 0
    assert records(tmp_path / "sweep")["run"][1]["status"] == "finished"


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (["hydra/launcher=joblib", "trainer=cpu,ddp_cpu"], "Drop hydra/launcher=joblib"),
        (["optimizer.lr=interval(0,1)"], "sweep=optuna"),
        (["sweep=optuna", "seed=0,1"], "one seed"),
        (["sweep=optuna", "data.split.folds=2", "data.split.fold=0,1"], "one fold"),
        (["sweep=optuna", "hydra.sweeper.metric=test/accuracy"], "val/accuracy"),
        (["sweep=optuna", "data.split.val_fraction=0"], "validation rows"),
    ],
)
def test_what_cannot_work_is_refused_in_a_line(command, grid, tmp_path, overrides, advice):
    message = command(*grid, *overrides)
    assert advice in message and "\n" not in message
    assert not records(tmp_path / "sweep")


def test_the_plugin_is_light_as_every_hydra_application_imports_it(python):
    program = "import sys, hydra_plugins.lightning_attnsent; print(*sys.modules)"
    assert not {"torch", "optuna", "wandb"} & set(python("-c", program).stdout.split())
