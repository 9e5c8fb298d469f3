"""Kill a run with SIGKILL at random moments, resume it each time, and check what comes out.

    python benchmarks/crash_recovery.py [--kills 20] [OVERRIDES]

After each kill, every file of the run must be whole. At the end, the weights and the predictions
must equal those of a run that was never interrupted.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import yaml

TRAIN = [sys.executable, str(Path(__file__).parents[1] / "train.py")]
# Short epochs, so that checkpoints are written often.
JOB = ["data.split.train_rows=200", "trainer.max_epochs=150", "stopping.patience=null"]
JOB += ["trainer=cpu", "logger=csv"]


def kill_while_running(arguments: list[str], run: Path, delay: float) -> bool:
    """Kill the process `delay` seconds after it takes the folder, unless it has ended by then."""
    record = run / "run.json"
    before = record.stat().st_mtime_ns if record.exists() else None
    with subprocess.Popen([*TRAIN, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and (
            not record.exists() or record.stat().st_mtime_ns == before
        ):
            time.sleep(0.005)
        try:
            if process.wait(delay):
                sys.exit("The run failed.")
            return False
        except subprocess.TimeoutExpired:
            process.kill()
            return True


def check_files(run: Path) -> None:
    """Raises if any is corrupt. Hidden `.partial` files are unfinished writes, never read."""
    for path in run.rglob("*.ckpt"):
        torch.load(path, weights_only=True)
    for path in run.glob("*.json"):
        json.loads(path.read_bytes())
    assert "seed" in yaml.safe_load((run / ".hydra/config.yaml").read_bytes())
    if (page := run / "report.html").exists():
        assert page.read_bytes().rstrip().endswith(b"</html>")
    if (table := run / "predictions.csv").exists():
        with table.open(newline="", encoding="utf-8") as file:
            assert len({len(row) for row in csv.reader(file)}) == 1


def epochs_done(run: Path) -> int:
    last = run / "checkpoints/last.ckpt"
    return len(torch.load(last)["callbacks"]["History"]["rows"]) if last.exists() else 0


def check_equal(run: Path, unbroken: Path) -> None:
    for name in ("checkpoints/best.ckpt", "checkpoints/last.ckpt"):
        weights = (torch.load(folder / name)["state_dict"] for folder in (run, unbroken))
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert (run / "predictions.csv").read_bytes() == (unbroken / "predictions.csv").read_bytes()
    assert not list(run.rglob("*.partial"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    options, overrides = parser.parse_known_args()
    job, moments = [*JOB, *overrides], random.Random(0)
    with tempfile.TemporaryDirectory() as temporary:
        unbroken, run = Path(temporary, "unbroken"), Path(temporary, "killed")
        kill_while_running([*job, f"hydra.run.dir={unbroken}"], unbroken, delay=3600)
        seconds = json.loads((unbroken / "metrics.json").read_bytes())["train/seconds"]
        arguments, kills = [*job, f"hydra.run.dir={run}"], 0
        # A process needs about a second more to load its checkpoint and kernels.
        longest = 1 + 2 * seconds / options.kills
        while kills < options.kills and kill_while_running(
            arguments, run, moments.uniform(0, longest)
        ):
            kills += 1
            check_files(run)
            writing = ", during a write" if list(run.rglob("*.partial")) else ""
            print(f"Kill {kills}: after {epochs_done(run)} epochs{writing}", flush=True)
            arguments = [f"resume={run}", f"hydra.run.dir={run}"]
        kill_while_running(arguments, run, delay=3600)
        check_files(run)
        check_equal(run, unbroken)
    print(f"After {kills} kills: no corrupt file, and the result equals the unbroken run's.")


if __name__ == "__main__":
    main()
