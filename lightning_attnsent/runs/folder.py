"""A run's folder, and its `run.json`: what was run, and how it ended."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import BEST_CHECKPOINT, write_text


class Pruned(Exception):
    """A search has given up on this run."""


@dataclass(frozen=True)
class Ending:
    """What a job tells its sweep. `status` is finished, pruned or failed."""

    status: str
    metrics: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        shown = [key for key in ("val/accuracy", "test/accuracy") if key in self.metrics]
        return ", ".join([self.status, *(f"{key} {self.metrics[key]:.3f}" for key in shown)])


@dataclass
class Record:
    """`settings` is flat, and holds all that can change the result apart from seed and data."""

    seed: int
    choices: dict[str, str | None]
    overrides: list[str]
    settings: dict[str, Any]
    wandb_id: str
    name: str
    group: str | None = None  # the sweep
    data: str = ""
    test_rows: str = ""
    status: str = "running"
    error: str | None = None
    format: int = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def best(self) -> Path:
        return self.path / BEST_CHECKPOINT

    @property
    def last(self) -> Path:
        return self.best.with_name("last.ckpt")

    @property
    def config(self) -> Path:
        return self.path / ".hydra/config.yaml"

    @property
    def resume_argument(self) -> str:
        """Quoted, where it must be, for Hydra and then for the shell."""
        if re.fullmatch(r"[\w./-]+", str(self.path), re.ASCII):
            return f"resume={self.path}"
        return shlex.quote(f'resume="{self.path}"')

    def record(self) -> Record | None:
        file = self.path / "run.json"
        if not file.exists():
            return None
        try:
            record = Record(**json.loads(file.read_bytes()))
            if record.format > Record.format:
                raise ValueError(f"format {record.format}")
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{file} is damaged or from a newer release ({error}). Upgrade, or start a new run."
            ) from error
        return record

    def metrics(self) -> dict[str, float]:
        return dict(json.loads((self.path / "metrics.json").read_bytes()))

    def write_json(self, name: str, content: object) -> None:
        write_text(self.path / name, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def save(self, record: Record) -> None:
        self.write_json("run.json", asdict(record))

    def fail(self, record: Record, error: str) -> None:
        record.status, record.error = "failed", error
        self.save(record)

    @contextmanager
    def running(self, record: Record, config: str) -> Iterator[None]:
        """Hold the folder for this process, and record how the block ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Wait for it to end."
            ) from None
        with lock:
            stored = self.record()
            if stored and stored.status == "finished" != record.status:
                raise UserError(f"Another process has just finished the run in {self.path}.")
            for leftover in self.path.rglob(".*.partial"):  # of a process that was killed
                leftover.unlink()
            write_text(self.config, config)  # first, so that whatever has a record can be resumed
            record.status, record.error = "running", None
            self.save(record)
            try:
                yield
                record.status = "finished"
            except Pruned:
                record.status = "pruned"
                raise
            except Exception as error:
                record.status, record.error = "failed", str(error) or type(error).__name__
                raise
            except BaseException:
                record.status = "interrupted"
                raise
            finally:
                self.save(record)
