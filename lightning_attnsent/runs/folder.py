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
from omegaconf import DictConfig, OmegaConf
from yaml import YAMLError

from lightning_attnsent.errors import UserError
from lightning_attnsent.runs.migrations import migrate_config, migrate_record
from lightning_attnsent.storage import BEST_CHECKPOINT, write_text


class Pruned(Exception):
    """A search has given up on this run."""


@dataclass
class Record:
    """What `run.json` holds.

    `settings` is flat, and holds all that can change the result apart from seed, fold and data.
    """

    seed: int
    choices: dict[str, str | None]  # of each config group
    overrides: list[str]
    settings: dict[str, Any]
    wandb_id: str
    name: str
    group: str | None = None  # the sweep
    fold: int | None = None
    search_metric: str | None = None  # the objective, if the run is a trial of a search
    data_name: str = ""
    data: str = ""  # a digest of all labelled rows
    test_rows: str = ""  # a digest of the test rows
    caveats: list[str] = field(default_factory=list)  # sentences that belong beside its scores
    status: str = "running"
    error: str | None = None
    format: int = 2

    @property
    def release(self) -> int:
        return int(self.settings["release"])

    @property
    def asked_for(self) -> dict[str, Any]:
        """The settings without those that the run chose itself."""
        return {k: v for k, v in self.settings.items() if not k.startswith("chosen.")}

    def note_choices(self, **choices: Any) -> None:
        """Record what the run chose where a setting said `auto`."""
        self.settings |= {f"chosen.{name}": value for name, value in choices.items()}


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
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def outputs(self) -> list[Path]:
        """The files that a run writes, beside its record."""
        metrics = self.path / "metrics.json"
        return [self.best, self.last, self.config, self.predictions, self.report, metrics]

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
            fields = json.loads(file.read_bytes())
            if fields["format"] > Record.format:
                raise ValueError(f"format {fields['format']}")
            return Record(**migrate_record(fields, self.path) if fields["format"] == 1 else fields)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UserError(
                f"{file} is damaged or from a newer release ({error}). Upgrade, or start a new run."
            ) from error

    def stored_config(self) -> DictConfig:
        try:
            stored: Any = OmegaConf.to_container(OmegaConf.load(self.config))
            return DictConfig(migrate_config(stored))
        except (YAMLError, ValueError, TypeError, KeyError) as error:
            raise UserError(f"{self.config} is damaged. Restore it, or start a new run.") from error

    def require_free(self) -> None:
        """Refuse a folder without a record in which a run would replace or adopt a file."""
        if taken := [path for path in self.outputs if path.exists()]:
            raise UserError(
                f"{taken[0]} exists, and a run in {self.path} would overwrite it. "
                "Choose another hydra.run.dir."
            )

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
            if stored and stored.status == "finished" and record.status != "finished":
                raise UserError(f"Another process has just finished the run in {self.path}.")
            for output in self.outputs:  # a killed process may have left half of one
                for leftover in output.parent.glob(f".{output.name}.*.partial"):
                    leftover.unlink()
            record.status, record.error = "running", None
            self.save(record)
            write_text(self.config, config)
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
