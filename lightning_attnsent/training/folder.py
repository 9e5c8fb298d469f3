"""A run's folder, and its `run.json`: what was run, and how it ended."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import write_text


class Pruned(Exception):
    """A search has given up on this run."""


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
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def config(self) -> Path:
        return self.path / ".hydra/config.yaml"

    def record(self) -> Record | None:
        file = self.path / "run.json"
        return Record(**json.loads(file.read_bytes())) if file.exists() else None

    def metrics(self) -> dict[str, float]:
        return dict(json.loads((self.path / "metrics.json").read_bytes()))

    def write_json(self, name: str, content: object) -> None:
        write_text(self.path / name, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def save(self, record: Record) -> None:
        self.write_json("run.json", asdict(record))

    @contextmanager
    def running(self, record: Record) -> Iterator[None]:
        """Hold the folder for this process, and record how the block ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Wait for it to end."
            ) from None
        with lock:
            for leftover in self.path.rglob(".*.partial"):  # of a process that was killed
                leftover.unlink()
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
