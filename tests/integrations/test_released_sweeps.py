"""The first release's grid and study, under the commands that made them."""

from processes import read, records, snapshot

from lightning_attnsent.runs.folder import RunFolder

TINY = ["embedding.size=4", "encoder.hidden_size=4", "tokenizer.max_size=150", "trainer=cpu"]
TINY += ["logger=none", "trainer.enable_progress_bar=false", "data.split.train_rows=200"]
TINY += ["data.split.test_rows=40", "stopping.patience=null", "report.faithfulness_rows=0"]
SWEEP = ["-m", *TINY, "trainer.max_epochs=2"]


def snapshots(sweep):
    return {folder: snapshot(folder) for folder, _ in records(sweep).values()}


def test_the_grid_is_compared_and_widened_without_repeating_a_job(command, released, capsys):
    grid, before = [*SWEEP, "hydra.sweep.dir=grid"], snapshots(released / "grid")
    assert command(*grid, "attention=bahdanau,none", "seed=0,1") == 0
    printed = capsys.readouterr().out
    assert printed.count("Already finished") == 4 and "Comparison:" in printed

    assert command(*grid, "attention=none,mean", "seed=0") == 0
    assert len(list(released.glob("grid/*/run.json"))) == 5
    assert all(snapshot(folder) == files for folder, files in before.items())
    assert "mean" in (released / "grid/comparison.md").read_text()


def test_the_grids_interrupted_job_continues_in_its_folder(command, released):
    (folder,) = released.glob("grid/attention-none_seed-1_*")
    record = folder / "run.json"
    record.write_text(record.read_text().replace('"finished"', '"interrupted"'))
    assert command(*SWEEP, "hydra.sweep.dir=grid", "attention=none", "seed=1") == 0
    assert read(record)["status"] == "finished"
    assert len(list(released.glob("grid/*/run.json"))) == 4


def test_the_study_is_compared_and_extended(command, released, capsys):
    study = [*SWEEP, "sweep=optuna", "hydra.sweep.dir=study"]
    before = snapshots(released / "study")
    assert "other settings" in command(*study, "data.batch_size=8")
    for trials in (2, 3):
        assert command(*study, f"hydra.sweeper.n_trials={trials}") == 0
        printed = capsys.readouterr().out
        assert f"Best of {trials} trials" in printed and "Comparison:" in printed
        assert len(list(released.glob("study/*/run.json"))) == trials
    assert all(snapshot(folder) == files for folder, files in before.items())


def test_a_trial_knows_its_studys_objective(released):
    journal = released / "study/study.log"
    journal.write_text(journal.read_text().replace("val/loss", "val/macro_f1"))
    (trial,) = released.glob("study/trial_0_*")
    assert RunFolder(trial).record().search_metric == "val/macro_f1"
