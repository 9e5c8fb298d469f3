"""What the tests of whole runs and sweeps share."""

import json
import os
import time
from pathlib import Path

import torch

SMALL = ["data.split.train_rows=200", "data.split.test_rows=40", "data.batch_size=16"]
SMALL += ["stopping.patience=null", "schedule.decay=0", "report.faithfulness_rows=0"]
WITNESS = "+callbacks.witness._target_=probes.Witness"


def fault(**arguments):
    arguments = {"_target_": "probes.Fault"} | arguments
    return [f"+callbacks.fault.{key}={value}" for key, value in arguments.items()]


def read(path):
    return json.loads(path.read_bytes())


def records(sweep):
    """Each job's folder and record, by its name."""
    return {read(path)["name"]: (path.parent, read(path)) for path in sweep.glob("*/run.json")}


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def assert_same_result(one, other):
    for name in ("best.ckpt", "last.ckpt"):
        weights = [torch.load(run / "checkpoints" / name)["state_dict"] for run in (one, other)]
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert (one / "predictions.csv").read_bytes() == (other / "predictions.csv").read_bytes()
    assert read(one / "metrics.json")["val/loss"] == read(other / "metrics.json")["val/loss"]


def ends_soon(pid):
    for _ in range(50):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
        time.sleep(0.1)
    return False


def wandb_logs(run):
    from lightning_attnsent.integrations.wandb_sync import read_log

    return [list(read_log(log)) for log in sorted(Path(run).glob("wandb/offline-run-*/*.wandb"))]


def only(log, kind):
    return [getattr(record, kind) for record in log if record.HasField(kind)]
