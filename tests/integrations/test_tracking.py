import json
import os
import shutil
from pathlib import Path

import pytest
from processes import SMALL, only, read, records, wandb_logs
from wandb_server import serving

from lightning_attnsent import UserError
from lightning_attnsent.integrations import job
from lightning_attnsent.integrations.wandb_sync import relink, upload


def values(items):
    return {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}


def summary(log):
    return values(item for record in log for item in record.summary.update)


def staged_files(folder):
    (log,) = wandb_logs(folder)
    return [Path(e.local_path) for a in only(log, "artifact") for e in a.manifest.contents]


@pytest.fixture(scope="module")
def logged(train):
    return train(*SMALL, "logger=wandb", "trainer.max_epochs=3")


@pytest.fixture
def own_data(tmp_path):
    rows = [f"zebrafish {i} was {word},{word}ish" for i in range(40) for word in ("good", "bad")]
    (tmp_path / "confidential").mkdir()
    (tmp_path / "confidential/reviews.csv").write_text("\n".join(["diagnosis,label", *rows]))
    path = f"data.path={tmp_path}/confidential/reviews.csv"
    return ["data=file", "data.text_column=diagnosis", "logger=wandb", path]


@pytest.fixture
def service(monkeypatch, tmp_path):
    """Makes runs online, with a server of the test's own."""
    with serving() as server:
        monkeypatch.delenv("WANDB_MODE")
        for name, value in {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "a" * 40,
            "WANDB_CONFIG_DIR": tmp_path,
            "WANDB_FINISH_TIMEOUT": 1,
            "WANDB_HTTP_TIMEOUT": 1,
            "WANDB_X_DISABLE_STATS": "true",  # or W&B may ask a cloud's metadata service
            "WANDB_X_DISABLE_MACHINE_INFO": "true",
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr("wandb.Api._HTTP_TIMEOUT", 1)
        yield server


def test_public_data_logs_its_metrics_its_model_and_each_epochs_heatmaps(logged):
    (log,) = wandb_logs(logged)
    history = [values(row.item) for row in only(log, "history")]
    epochs = [row for row in history if "epoch" in row]
    assert [row["epoch"] for row in epochs] == [1, 2, 3]
    wanted = {"train/loss", "train/lr", "train/tokens_per_second", "val/macro_f1", "val/auroc"}
    assert all(wanted <= row.keys() for row in epochs)
    assert any(key.startswith("test/confusion") for row in history for key in row)

    config = values(only(log, "run")[0].config.update)
    assert (config["attention_name"], config["encoder"]["hidden_size"]) == ("bahdanau", 8)
    assert read(logged / "metrics.json").items() <= summary(log).items()
    assert {f"test/{k}/positive" for k in ("precision", "recall", "support")} <= summary(log).keys()
    assert sum(file.read_bytes().startswith(b"<meta") for file in staged_files(logged)) == 3 * 6
    assert "model" in {artifact.type for artifact in only(log, "artifact")}


def test_own_data_logs_only_numbers_and_class_names(
    command, tiny, own_data, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("WANDB_PROJECT", "ours")
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    before, sweep = dict(os.environ), tmp_path / ("s" * 200)
    own_data[-1] += f",{tmp_path}/missing.csv"  # so that the path is in the job's name
    command("-m", *tiny, *own_data, "report.test=false", f"hydra.sweep.dir={sweep}")
    assert {k: v for k, v in os.environ.items() if k.startswith("WANDB")}.items() <= before.items()
    assert "logger.share_texts=true" in capsys.readouterr().out

    (folder,) = (folder for folder, record in records(sweep).values() if not record["error"])
    (log,) = wandb_logs(folder)
    run = only(log, "run")[0]
    assert (run.project, run.display_name) == ("ours", "data.path=reviews.csv")
    assert run.run_group == "s" * 128
    assert values(run.config.update)["data_name"] == "reviews"
    assert "val/recall/goodish" in summary(log) and "test/accuracy" not in summary(log)
    assert {artifact.type for artifact in only(log, "artifact")} == {"run_table"}
    files = [*staged_files(folder), *folder.glob("wandb/offline-run-*/files/**/*.*")]
    assert all(b"Predicted" in file.read_bytes() for file in files)  # the confusion matrix
    sent = str([record for record in log if not record.HasField("artifact")])
    for secret in ("zebrafish", "confidential", "diagnosis", str(tmp_path), "host:", "commit:"):
        assert secret not in sent


def test_the_student_of_a_local_teacher_is_not_shared(train, trained):
    taught = [f"teacher={trained}", "distillation.sentences=true", "embedding=learned"]
    (log,) = wandb_logs(train(*taught, "trainer.max_epochs=1", "logger=wandb"))
    assert {artifact.type for artifact in only(log, "artifact")} == {"run_table"}


def test_one_setting_shares_texts_and_weights(train, own_data):
    folder = train(*own_data, "logger.share_texts=true", "trainer.max_epochs=1")
    assert any(b"zebrafish" in file.read_bytes() for file in staged_files(folder))


def test_an_outage_at_the_start_goes_on_offline(train, service, monkeypatch, capsys):
    service.status = 503
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    (log,) = wandb_logs(train(*SMALL, "logger=wandb", "trainer.max_epochs=1"))
    assert "test/accuracy" in summary(log)
    assert "goes on offline" in (printed := capsys.readouterr().out)
    assert "wandb sync" in printed.splitlines()[-1]


def test_an_outage_at_the_end_is_bounded_and_loses_no_score(train, service, monkeypatch, capsys):
    def fit_until_the_outage(*arguments, fit=job.fit_on_devices, **options):
        fitted, service.status = fit(*arguments, **options), 503
        return fitted

    monkeypatch.setattr(job, "fit_on_devices", fit_until_the_outage)
    folder = train(*SMALL, "logger=wandb", "trainer.max_epochs=1")
    printed = capsys.readouterr().out
    assert printed.index("Test accuracy") < printed.index(f"sync {folder} --include-online")
    assert read(folder / "run.json")["status"] == "finished"
    (log,) = folder.glob("wandb/run-*/*.wandb")
    assert b"test/accuracy" in log.read_bytes()
    assert upload(folder, "--include-online", "--dry-run") == 0


def test_a_malformed_key_is_named(train, service, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "my key")
    with pytest.raises(UserError, match="WANDB_API_KEY"):
        train(*SMALL, "logger=wandb")
    assert not service.requests


def test_a_copied_run_is_relinked(logged, tmp_path):
    """Fails if W&B changes its log's format."""
    copy = shutil.copytree(logged, tmp_path / "copy", symlinks=True)
    relink(next(copy.glob("wandb/offline-run-*/*.wandb")))
    assert all(file.is_relative_to(copy) and file.exists() for file in staged_files(copy))
    assert len(wandb_logs(copy)[0]) == len(wandb_logs(logged)[0])


@pytest.mark.parametrize("share", [0.5, 0.9, 1.0])
def test_a_damaged_log_keeps_every_byte(logged, tmp_path, share, capsys):
    copy = shutil.copytree(logged, tmp_path / "copy", symlinks=True)
    (log,) = copy.glob("wandb/offline-run-*/*.wandb")
    content = bytearray(log.read_bytes())
    content[int(share * len(content)) - 1] ^= 1
    log.write_bytes(content)
    relink(log)
    assert log.read_bytes() == content and "damaged" in capsys.readouterr().err
