import json

from lightning_attnsent.integrations.wandb_sync import read_log


def test_an_offline_run_holds_the_metrics_and_each_epochs_heatmaps(train, capsys):
    folder = train("logger=wandb", "trainer.max_epochs=3")
    assert "wandb sync" in capsys.readouterr().out.splitlines()[-1]
    (log,) = folder.glob("wandb/offline-run-*/*.wandb")
    records = list(read_log(log))

    def values(items):
        return {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}

    history = [values(r.history.item) for r in records if r.HasField("history")]
    epochs = [row for row in history if "epoch" in row]
    assert [row["epoch"] for row in epochs] == [1, 2, 3]
    wanted = {"train/loss", "train/lr", "train/tokens_per_second", "val/macro_f1", "val/auroc"}
    assert all(wanted <= row.keys() for row in epochs)
    assert any(key.startswith("test/confusion") for row in history for key in row)

    config = values(i for r in records for i in r.run.config.update)
    summary = values(i for r in records for i in r.summary.update)
    assert (config["attention_name"], config["encoder"]["hidden_size"]) == ("bahdanau", 8)
    assert json.loads((folder / "metrics.json").read_text()).items() <= summary.items()

    tables = [r.artifact for r in records if "attention" in r.artifact.name]
    maps = [[e.local_path for e in t.manifest.contents if e.path.endswith(".html")] for t in tables]
    assert [len(epoch) for epoch in maps] == [6, 6, 6]
    with open(maps[-1][0], encoding="utf-8") as page:  # noqa: PTH123
        assert "background:rgba" in page.read()
