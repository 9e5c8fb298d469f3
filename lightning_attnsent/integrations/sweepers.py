"""The Hydra sweepers: a grid, and a search. Both end with the comparison of their runs."""

import sys
from abc import abstractmethod
from collections import Counter
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf
from rich import get_console

from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.launching import Job, Pool, job_folder
from lightning_attnsent.runs.identity import fingerprint
from lightning_attnsent.storage import write_text


class Sweep(Sweeper):
    """`params` are overrides by key. One on the command line replaces that of the same key."""

    def __init__(self, params: dict[str, str] | None) -> None:
        self.params = params or {}

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)
        self.pool = Pool(launcher, hydra_context, config)
        self.directory = Path(config.hydra.sweep.dir)

    @abstractmethod
    def explore(self, overrides: list[Override]) -> list[str]:
        """Run jobs in `self.pool`, and return any last words."""

    def sweep(self, arguments: list[str]) -> None:
        parser = OverridesParser.create(self.pool.context.config_loader)
        parsed = parser.parse_overrides([f"{k}={v}" for k, v in self.params.items()] + arguments)
        try:
            last_words = self.explore(list({o.key_or_group: o for o in parsed}.values()))
        except UserError as error:
            sys.exit(f"Error: {error}")
        except SystemExit:
            again = f"hydra.sweep.dir={self.directory}"
            print(f"Interrupted. To continue, repeat the command with {again}", file=sys.stderr)
            raise
        write_text(self.directory / "multirun.yaml", OmegaConf.to_yaml(self.pool.config))
        self._compare()
        counts = Counter(ending.status for ending in self.pool.endings)
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(f"Jobs: {tally or 'none left to run'}.", *last_words, sep="\n")
        if counts["failed"]:
            sys.exit(1)

    def _compare(self) -> None:
        from lightning_attnsent.reporting.leaderboard import comparison_text, publish

        try:
            get_console().print(comparison_text(publish(self.directory)))
            print(f"\nComparison: {self.directory.resolve() / 'comparison.html'}")
        except UserError as error:
            print(f"No comparison: {error}", file=sys.stderr)


class Grid(Sweep):
    """Every combination, as in Hydra's own sweeper."""

    def __init__(self, params: dict[str, str] | None, max_batch_size: int | None) -> None:
        super().__init__(params)
        self.max_batch_size = max_batch_size

    def explore(self, overrides: list[Override]) -> list[str]:
        for override in overrides:
            if override.is_interval_sweep():
                raise UserError(f"{override.input_line} needs a search. Add sweep=optuna.")
        batches = BasicSweeper.split_arguments(overrides, self.max_batch_size)
        if not any(batches):
            raise UserError("The grid is empty. Check its ranges.")
        shared = set.intersection(*(set(job) for batch in batches for job in batch))
        named = [
            [Job(" ".join(o for o in job if o not in shared) or "run", job) for job in batch]
            for batch in batches
        ]
        self.pool.check([job for batch in named for job in batch])
        for batch in named:
            self.pool.run(batch)
        return []


class Search(Sweep):
    """Optuna proposes the swept values. `conf/sweep/optuna.yaml` explains the arguments."""

    def __init__(
        self, params: dict[str, str], metric: str, n_trials: int, n_jobs: int | None, seed: int
    ) -> None:
        super().__init__(params)
        self.metric, self.n_trials, self.n_jobs, self.seed = metric, n_trials, n_jobs, seed

    def explore(self, overrides: list[Override]) -> list[str]:
        from lightning_attnsent.integrations.study import (  # Optuna is slow to import
            Study,
            search_space,
        )

        space = search_space([o for o in overrides if o.is_sweep_override()])
        fixed = [str(o.input_line) for o in overrides if not o.is_sweep_override()]
        config = self.pool.compose(fixed)
        if not config.data.split.val_fraction:
            raise UserError("A search needs validation rows. Set data.split.val_fraction=0.1.")
        self.pool.check([Job("", fixed)])
        study = Study(self.directory, self.metric, space, self.seed)
        with study.opened(fingerprint(config)):
            while trials := study.next_trials(self.n_jobs or self.pool.width, self.n_trials):
                jobs = [
                    Job(
                        " ".join([f"trial {number}:", *point]),
                        [*fixed, *point, f"callbacks.pruning.trial={number}"],
                    )
                    for number, point in trials.items()
                ]
                self.pool.check(jobs)
                for number, ending in zip(trials, self.pool.run(jobs), strict=True):
                    study.tell(number, ending)
            return study.summary()


def register_sweepers() -> None:
    OmegaConf.register_new_resolver("job_folder", job_folder, replace=True)
    # Hydra takes a sweeper only from a module of this namespace.
    alias = "hydra_plugins.lightning_attnsent"
    sys.modules[alias] = sys.modules[__name__]
    for sweeper in (Grid, Search):
        sweeper.__module__ = alias
        Plugins.instance().register(sweeper)
