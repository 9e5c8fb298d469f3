"""Running commands as a user would, and printing what was measured."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lightning_attnsent.data.datamodule import SentimentData

ROOT = Path(__file__).parents[1]
PEERS = ROOT / "benchmarks/peers"
ATTNSENT = Path(sys.executable).with_name("attnsent")
# A child inherits its parent's peak memory, so a small process starts the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start
print("", seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str

    @property
    def result(self) -> Any:
        """The JSON on the last line of the output."""
        return json.loads(self.output.splitlines()[-1])


def measure(*command: object, **environment: object) -> Measured:
    variables = os.environ | {"WANDB_MODE": "offline"} | {k: str(v) for k, v in environment.items()}
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, env=variables, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    seconds, kilobytes = map(float, done.stderr.split()[-2:])
    return Measured(seconds, kilobytes / 1024, done.stdout)


def train(
    folder: Path, *overrides: str, **environment: object
) -> tuple[Measured, dict[str, float]]:
    """Run train.py into a new folder below `folder`. Returns the process and its metrics."""
    run = Path(tempfile.mkdtemp(dir=folder))
    measured = measure(
        sys.executable, ROOT / "train.py", *overrides, f"hydra.run.dir={run}", **environment
    )
    latest = folder / "latest"
    latest.unlink(missing_ok=True)
    latest.symlink_to(run)
    return measured, json.loads((run / "metrics.json").read_bytes())


def load(*overrides: str) -> SentimentData:
    """The splits and tokens that train.py would use."""
    from lightning_attnsent.integrations.composing import compose_settings
    from lightning_attnsent.training.fit import load_data

    return load_data(compose_settings(overrides))


def data_overrides(name: str, folder: Path | None) -> list[str]:
    """With a `folder` that holds uci/ and aclImdb.tar.gz, nothing is downloaded."""
    local = "aclImdb.tar.gz" if name == "imdb" else "uci"
    return [f"data={name}", *([f"data.path={folder.resolve() / local}"] if folder else [])]


def print_table(rows: Iterable[Mapping[str, str]]) -> None:
    """As Markdown, a row as soon as it is measured."""
    for number, row in enumerate(rows):
        if not number:
            print("\n|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
        print("|", " | ".join(row.values()), "|", flush=True)
