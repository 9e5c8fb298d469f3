from processes import SMALL, WITNESS, read

from lightning_attnsent.inference.export import export
from lightning_attnsent.integrations.composing import compose_config
from lightning_attnsent.runs.comparison import compare
from lightning_attnsent.runs.identity import comparable_settings, fingerprint


def test_a_files_content_is_part_of_the_identity_and_its_display_is_not(tmp_path):
    def identity(content, *overrides):
        (tmp_path / "v.txt").write_text(content)
        config = compose_config(["embedding=glove", f"embedding.path={tmp_path}/v.txt", *overrides])
        return fingerprint(config), comparable_settings(config)

    first, edited = identity("a 1"), identity("a 2")
    assert identity("a 1", "logger=csv", "report.examples=1") == first
    assert first[0] != edited[0] and first[1] != edited[1]


def test_arms_that_differ_in_a_callback_are_compared_apart(command, tiny, tmp_path):
    arms = f"+callbacks.witness.folder={tmp_path},{tmp_path}/sweep"
    assert command("-m", *tiny, *SMALL, WITNESS, arms, "hydra.sweep.dir=sweep") == 0
    found = compare(tmp_path / "sweep")
    assert len(found.leaderboards[0].entries) == 2 and not found.left_out


def test_a_repeated_sweep_trains_again_after_its_file_changed(command, tiny, tmp_path):
    sweep = ["-m", *tiny, "data=file", "data.path=r.csv", "hydra.sweep.dir=sweep"]
    for rows in (50, 50, 100):
        lines = [f"dish {i} was {'good' if i % 2 else 'bad'},{i % 2}" for i in range(rows)]
        (tmp_path / "r.csv").write_text("\n".join(["text,label", *lines]))
        assert command(*sweep) == 0
    tested = [read(path)["rows/test"] for path in tmp_path.glob("sweep/*/metrics.json")]
    assert sorted(tested) == [10, 20]


def test_a_leak_is_named_in_the_comparison_and_the_export(command, tiny, trained, tmp_path):
    quick = ["logger=none", "trainer.max_epochs=1", "seed=1"]  # the earlier run had seed 0
    assert command(*quick, f"init={trained}", "hydra.run.dir=runs/updated") == 0
    assert command(*tiny, "seed=1", "hydra.run.dir=runs/fresh") == 0
    notes = compare(tmp_path / "runs").leaderboards[0].notes
    (leak,) = [note for note in notes if "test scores are too high" in note]
    assert "init=" in leak.partition(": The earlier model")[0]
    export(tmp_path / "runs/updated", tmp_path / "model")
    assert "test scores are too high" in (tmp_path / "model/README.md").read_text()


def test_a_search_from_an_earlier_run_leaves_its_layers_alone(command, trained):
    search = ["sweep=optuna", "hydra.sweeper.n_trials=1", "trainer.max_epochs=1", "logger=none"]
    assert command(*search, f"init={trained}") == 0
