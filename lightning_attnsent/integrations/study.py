"""An Optuna study, stored in its sweep's folder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
from filelock import FileLock, Timeout
from hydra.core.override_parser.types import Override
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import TrialState

from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.launching import JobResult
from lightning_attnsent.runs.resuming import earlier_folder

NAME = "search"
_DIRECTIONS: dict[str, Literal["minimize", "maximize"]] = {
    "val/loss": "minimize",
    "val/accuracy": "maximize",
    "val/macro_f1": "maximize",
    "val/auroc": "maximize",
}

optuna.logging.set_verbosity(optuna.logging.WARNING)


def storage(directory: Path) -> JournalStorage:
    """A journal, which unlike SQLite is safe on a cluster's network file system."""
    journal = str(directory / "study.log")
    # The default lock is a symbolic link, which dangles if the path is relative.
    return JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal)))


def search_space(overrides: Sequence[Override]) -> dict[str, BaseDistribution]:
    space = {override.get_key_element(): _distribution(override) for override in overrides}
    if space.keys() & {"seed", "data.split.fold"}:
        raise UserError("The search would pick the easiest split. Give one seed and one fold.")
    if not space:
        raise UserError("Nothing is left to search. Add a range: 'optimizer.lr=interval(0,0.01)'.")
    return space


def _distribution(override: Override) -> BaseDistribution:
    sweep: Any = override.value()
    try:
        if override.is_interval_sweep():
            log = "log" in sweep.tags
            if isinstance(sweep.start, int) and isinstance(sweep.end, int):
                return IntDistribution(sweep.start, sweep.end, log=log)
            return FloatDistribution(sweep.start, sweep.end, log=log)
        return CategoricalDistribution(list(override.sweep_string_iterator()))
    except ValueError as error:
        raise UserError(f"{override.input_line}: {error}") from error


@dataclass
class Study:
    directory: Path
    metric: str
    space: dict[str, BaseDistribution]
    seed: int

    @contextmanager
    def opened(self, fingerprint: str, fixed: list[str]) -> Iterator[None]:
        """Hold the study for this process. Both arguments describe all that is not searched."""
        if self.metric not in _DIRECTIONS:
            raise UserError(f"Set hydra.sweeper.metric to one of {', '.join(_DIRECTIONS)}.")
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.directory / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"Another search is running in {self.directory}.") from None
        with lock:
            (self.directory / "study.log.lock").unlink(missing_ok=True)  # of a killed search
            self.study = optuna.create_study(
                storage=storage(self.directory),
                study_name=NAME,
                direction=_DIRECTIONS[self.metric],
                load_if_exists=True,
            )
            space = {k: optuna.distributions.distribution_to_json(d) for k, d in self.space.items()}
            question = [fingerprint, self.metric, space]
            stored = self.study.user_attrs.get("question", question)
            if stored[1:] != question[1:] or not (
                stored[0] == fingerprint or self._began_in_format_1(fingerprint, fixed)
            ):
                raise UserError(
                    f"{self.directory} holds a search with other settings, ranges or metric. "
                    "Choose another hydra.sweep.dir."
                )
            self.study.set_user_attr("question", question)
            self.study.set_user_attr("format", 2)
            yield

    def _began_in_format_1(self, fingerprint: str, fixed: list[str]) -> bool:
        """Its fingerprint was derived in another way, so its first trial's overrides must match."""
        if "format" in self.study.user_attrs or not self.study.trials:
            return False
        first = [*fixed, *self._overrides(self.study.trials[0])]
        return earlier_folder(self.directory, first, fingerprint) is not None

    def next_trials(self, width: int, total: int) -> dict[int, list[str]]:
        """Overrides by trial number: of trials that were interrupted, else of new ones."""
        numbers = [trial.number for trial in self.study.get_trials(states=[TrialState.RUNNING])]
        while len(numbers) < width and (count := len(self.study.trials)) < total:
            # With one seed for all trials, a resumed search would propose its first points again.
            self.study.sampler = optuna.samplers.TPESampler(seed=hash((self.seed, count)) % 2**32)
            numbers.append(self.study.ask(self.space).number)
        trials = self.study.trials
        return {number: self._overrides(trials[number]) for number in numbers[:width]}

    def tell(self, number: int, result: JobResult) -> None:
        without_labels = self.metric.replace("accuracy", "agreement")
        value = result.metrics.get(self.metric, result.metrics.get(without_labels, math.nan))
        if math.isfinite(value):
            self.study.tell(number, value)
        else:
            pruned = result.status == "pruned"
            self.study.tell(number, state=TrialState.PRUNED if pruned else TrialState.FAIL)

    def best(self) -> tuple[int, list[str]] | None:
        """The best trial's number and overrides."""
        if not self.study.get_trials(states=[TrialState.COMPLETE]):
            return None
        return self.study.best_trial.number, self._overrides(self.study.best_trial)

    @staticmethod
    def _overrides(trial: optuna.trial.FrozenTrial) -> list[str]:
        """Four digits are enough for a hyperparameter, and keep names readable."""
        return [
            f"{key}={float(f'{value:.4g}') if isinstance(value, float) else value}"
            for key, value in trial.params.items()
        ]
