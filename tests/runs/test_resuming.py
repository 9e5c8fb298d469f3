import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import SMALL, assert_same_result, fault, only, read, snapshot, wandb_logs

from lightning_attnsent import Predictor, UserError
from lightning_attnsent.integrations import wandb_sync as sync


@pytest.fixture(scope="module")
def unbroken(train):
    return train(*SMALL, "trainer.max_epochs=4")


def test_two_epochs_plus_two_equal_four(python, train, unbroken):
    run = train(*SMALL, "trainer.max_epochs=2", "logger=wandb")
    assert not python("train.py", f"resume={run}", "trainer.max_epochs=4").stderr
    assert_same_result(run, unbroken)
    ids = [only(log, "run")[0].run_id for log in wandb_logs(run)]
    assert ids == [read(run / "run.json")["wandb_id"]] * 2


@pytest.mark.parametrize("epoch", [1, 3])
def test_sigterm_leaves_a_run_that_the_printed_command_finishes(
    command, tiny, unbroken, tmp_path, capsys, epoch
):
    run = tmp_path / "a, b=é"
    struck = fault(kind="SIGTERM", epoch=epoch, once=tmp_path / "struck")
    assert command(*tiny, *SMALL, *struck, "trainer.max_epochs=4", f"hydra.run.dir='{run}'") == 143
    assert read(run / "run.json")["status"] == "interrupted"
    assert command(*shlex.split(capsys.readouterr().err.partition("train.py")[2])) == 0
    assert_same_result(run, unbroken)


def test_a_finished_run_is_never_overwritten(command, train, tiny, unbroken):
    before = snapshot(unbroken)
    assert command(*tiny, *SMALL, "trainer.max_epochs=4", f"hydra.run.dir={unbroken}") == 1
    train(f"resume={unbroken}", "trainer.max_epochs=1", "trainer=ddp_cpu")
    with pytest.raises(UserError, match=r"Drop optimizer\.lr=1"):
        train(f"resume={unbroken}", "optimizer.lr=1")
    assert snapshot(unbroken) == before


@pytest.mark.parametrize("name", ["predictions.csv", "checkpoints/last.ckpt"])
def test_a_folders_own_files_are_neither_overwritten_nor_adopted(command, tiny, tmp_path, name):
    (own := tmp_path / "mine" / name).parent.mkdir(parents=True)
    own.write_text("mine")
    before = snapshot(tmp_path)
    assert command(*tiny, "hydra.run.dir=mine") == 1
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("damage", ["cut", "changed", "deleted"])
def test_a_damaged_last_checkpoint_leaves_a_finished_run_as_it_was(
    train, unbroken, tmp_path, damage
):
    run = shutil.copytree(unbroken, tmp_path / "run")
    last = run / "checkpoints/last.ckpt"
    content, half = last.read_bytes(), last.stat().st_size * 3 // 4
    last.unlink()
    if damage != "deleted":
        last.write_bytes(
            content[:half] + (damage == "changed") * (b"?" * 99 + content[half + 99 :])
        )
    before = snapshot(run)
    with pytest.raises(UserError, match=r"left as it was.*last\.ckpt"):
        train(f"resume={run}", "trainer.max_epochs=5")
    assert snapshot(run) == before


def test_a_folder_without_a_run_cannot_be_resumed(train, tmp_path):
    with pytest.raises(UserError, match="no run"):
        train(f"resume={tmp_path}")


@pytest.mark.parametrize("change", [('"format": 2', '"format": 3'), ("{", "")])
def test_a_newer_or_damaged_record_is_refused(train, unbroken, tmp_path, change):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / "run.json").write_text((run / "run.json").read_text().replace(*change))
    with pytest.raises(UserError, match="damaged or from a newer release"):
        train(f"resume={run}", "trainer.max_epochs=5")


def test_a_non_finite_loss_gives_advice_and_keeps_the_best_checkpoint(
    command, tiny, tmp_path, capsys
):
    assert command(*tiny, *SMALL, *fault(kind="nan", epoch=2), "hydra.run.dir=run") == 1
    error = capsys.readouterr().err
    assert "Lower optimizer.lr" in error and "Traceback" not in error
    assert read(tmp_path / "run/run.json")["status"] == "failed"
    assert 0.5 <= Predictor.load(tmp_path / "run").predict(["good"])[0].confidence <= 1


def test_a_moved_offline_run_keeps_its_tables_and_artifact(train, tmp_path):
    def files(run):
        (log,) = wandb_logs(run)
        entries = [e for artifact in only(log, "artifact") for e in artifact.manifest.contents]
        assert "best.ckpt" in {entry.path for entry in entries}
        return [Path(entry.local_path) for entry in entries]

    run = train(*SMALL, "logger=wandb")
    assert all(file.is_file() and file.is_relative_to(run) for file in files(run))
    moved = shutil.move(run, tmp_path / "moved")
    (log,) = moved.glob("wandb/offline-run-*/*.wandb")
    count = len(list(sync.read_log(log)))

    assert sync.upload(tmp_path, "--dry-run") == 0
    assert all(file.is_file() and file.is_relative_to(moved) for file in files(moved))
    reader = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", log.parent]
    assert len(subprocess.check_output(reader).splitlines()) == count  # W&B reads every record
