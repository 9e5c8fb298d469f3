import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import SMALL, WITNESS, ends_soon, fault, only, read, records, wandb_logs
from sklearn.metrics import confusion_matrix

from lightning_attnsent import Predictor, UserError


@pytest.fixture
def ddp(tiny):
    return [*tiny, *SMALL, WITNESS, "trainer=ddp_cpu"]


def assert_one_model(folder, rows):
    first, second = (read(folder / f"rank{rank}.json") for rank in (0, 1))
    assert (first["weights"], first["steps"]) == (second["weights"], second["steps"])
    assert len(first["rows"] + second["rows"]) == len({*first["rows"], *second["rows"]}) == rows


def test_a_sweep_under_ddp_leaves_a_run_and_exact_metrics_for_each_job(command, ddp, tmp_path):
    words = ["good" if i < 200 or i % 3 == 0 else "bad" for i in range(505)]
    rows = [f"dish {i} was {word},{int(i < 255)}" for i, word in enumerate(words)]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    ddp += ["data=file", "data.path=rows.csv", "data.test_path=rows.csv", "trainer.max_epochs=1"]
    ddp += ["data.split.train_rows=null", "data.split.val_fraction=0.2", "logger.share_texts=true"]
    assert command("-m", *ddp, "logger=wandb", "seed=0,1", "hydra.sweep.dir=sweep") == 0
    jobs = records(tmp_path / "sweep")
    assert sorted(jobs) == ["seed=0", "seed=1"]
    assert len({record["wandb_id"] for _, record in jobs.values()}) == 2
    for name, (folder, record) in jobs.items():
        (log,) = wandb_logs(folder)
        run = only(log, "run")[0]
        assert (run.run_id, run.display_name, run.run_group) == (record["wandb_id"], name, "sweep")
        logged = {
            item.key or item.nested_key[0] for row in only(log, "history") for item in row.item
        }
        assert {"val/accuracy", "val/attention", "test/confusion"} <= logged
        assert only(log, "exit")[0].exit_code == 0
        assert_one_model(folder, rows=404)

        seen, predictor = read(folder / "rank1.json"), Predictor.load(folder)
        alone = [predictor.labels.index(p.label) for p in predictor.predict(seen["val_texts"])]
        assert len(alone) == 101
        assert seen["confusion"] == confusion_matrix(seen["val_targets"], alone).tolist()


def test_two_nodes_train_one_model(python, ddp, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    ddp += ["trainer.devices=1", "trainer.num_nodes=2", "trainer.max_epochs=1"]

    def node(rank):
        variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
        variables |= {"RANK": rank, "GROUP_RANK": rank, "LOCAL_RANK": "0"}
        watching = f"+callbacks.witness.folder={tmp_path}"
        return python("train.py", *ddp, watching, env=os.environ | variables).stdout

    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(node, "01"))
    assert ["Test accuracy" in output for output in outputs] == [True, False]
    (run,) = tmp_path.glob("outputs/*/*")
    assert_one_model(tmp_path, rows=read(run / "metrics.json")["rows/train"])


def test_ctrl_c_ends_every_rank_and_leaves_a_resumable_run(python, train, ddp, tmp_path):
    ddp += [*fault(kind="ctrl_c", epoch=2, once=tmp_path / "struck"), "trainer.max_epochs=1000"]
    done = python("train.py", *ddp, "hydra.run.dir=run", check=False, start_new_session=True)
    run = tmp_path / "run"
    assert done.returncode == 130
    assert f"resume={run}" in done.stderr and "Traceback" not in done.stderr
    assert all(ends_soon(read(run / f"rank{rank}.json")["pid"]) for rank in (0, 1))
    train(f"resume={run}", "trainer=cpu", "trainer.max_epochs=8")
    assert read(run / "run.json")["status"] == "finished"


def test_a_rank_passes_on_its_advice(train):
    with pytest.raises(UserError, match=r"Lower optimizer\.lr"):
        train(*SMALL, *fault(kind="nan"), "trainer=ddp_cpu")


def test_several_nodes_need_a_launcher(train):
    with pytest.raises(UserError, match="torchrun"):
        train(*SMALL, "trainer=ddp_cpu", "trainer.num_nodes=2")


@pytest.mark.parametrize("devices", [0, -1])
def test_a_count_of_no_devices_is_explained(train, devices):
    with pytest.raises(UserError, match="names no device"):
        train("trainer.accelerator=cpu", f"trainer.devices={devices}")
