"""The Hydra sweepers: a grid, and a search. Both end with the comparison of their runs."""

import itertools
import math
import sys
from abc import abstractmethod
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf
from rich import get_console

from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.launching import Job, Pool, job_folder, limit_workers_to_gpus
from lightning_attnsent.runs.identity import fingerprint
from lightning_attnsent.storage import write_text

if TYPE_CHECKING:
    from lightning_attnsent.integrations.study import Study


class Sweep(Sweeper):
    """`params` are overrides by key. One on the command line replaces that of the same key."""

    def __init__(self, params: dict[str, str] | None) -> None:
        self.params = params or {}

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        limit_workers_to_gpus(config)
        launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)
        self.pool = Pool(launcher, hydra_context, config)
        self.directory = Path(config.hydra.sweep.dir)

    @abstractmethod
    def explore(self, overrides: list[Override]) -> list[str]:
        """Run jobs in `self.pool`, and return lines to print after the comparison."""

    def sweep(self, arguments: list[str]) -> None:
        parser = OverridesParser.create(self.pool.context.config_loader)
        fixed_layers = ("attention", "encoder") if self.pool.config.init else ()  # by init=
        params = [f"{k}={v}" for k, v in self.params.items() if not k.startswith(fixed_layers)]
        parsed = parser.parse_overrides(params + arguments)
        try:
            summary = self.explore(list({o.key_or_group: o for o in parsed}.values()))
        except UserError as error:
            sys.exit(f"Error: {error}")
        except SystemExit:
            again = f"hydra.sweep.dir={self.directory}"
            print(f"Interrupted. To continue, repeat the command with {again}", file=sys.stderr)
            raise
        write_text(self.directory / "multirun.yaml", OmegaConf.to_yaml(self.pool.config))
        self._compare()
        counts = Counter(result.status for result in self.pool.results)
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(f"Jobs: {tally or 'none left to run'}.", *summary, sep="\n")
        if counts["failed"]:
            sys.exit(1)

    def _compare(self) -> None:
        from lightning_attnsent.reporting.leaderboard import comparison_text, publish

        try:
            get_console().print(comparison_text(publish(self.directory)))
            print(f"\nComparison: {self.directory.resolve() / 'comparison.html'}")
        except (UserError, OSError) as error:
            print(f"No comparison: {error}", file=sys.stderr)


class Grid(Sweep):
    """Every combination, as in Hydra's own sweeper."""

    def __init__(self, params: dict[str, str] | None, max_batch_size: int | None) -> None:
        super().__init__(params)
        self.max_batch_size = max_batch_size

    def explore(self, overrides: list[Override]) -> list[str]:
        combinations = list(itertools.product(*map(self._alternatives, overrides)))
        if not combinations:
            raise UserError("The grid is empty. Check its ranges.")
        shared = set.intersection(*map(set, combinations))
        jobs = [Job(" ".join(o for o in c if o not in shared) or "run", c) for c in combinations]
        self.pool.check(jobs)
        size = self.max_batch_size or len(jobs)
        for start in range(0, len(jobs), size):
            self.pool.run(jobs[start : start + size])
        return []

    @staticmethod
    def _alternatives(override: Override) -> list[str]:
        if override.is_interval_sweep():
            raise UserError(f"{override.input_line} needs a search. Add sweep=optuna.")
        if not override.is_sweep_override():
            return [str(override.input_line)]
        return [f"{override.get_key_element()}={v}" for v in override.sweep_string_iterator()]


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
        if not (config.data.split.val_fraction or config.data.get("val_path")):
            raise UserError("A search needs validation rows. Set data.split.val_fraction=0.1.")
        self.pool.check([Job("", fixed)])
        study = Study(self.directory, self.metric, space, self.seed)
        # The sampler and the pruner learn only between rounds, so there are at least four.
        width = self.n_jobs or min(self.pool.width, math.ceil(self.n_trials / 4))
        with study.opened(fingerprint(config), fixed):
            while trials := study.next_trials(width, self.n_trials):
                jobs = [self._job(*trial, fixed, test=False) for trial in trials.items()]
                self.pool.check(jobs)
                for number, result in zip(trials, self.pool.run(jobs), strict=True):
                    study.tell(number, result)
            return self._test_the_winner(study, fixed)

    def _test_the_winner(self, study: "Study", fixed: list[str]) -> list[str]:
        """Its job has finished, so running it again only scores its model."""
        if (best := study.best()) is None:
            return [f"No trial has finished with a {self.metric}."]
        number, point = best
        (result,) = self.pool.run([self._job(number, point, fixed, test=True)])
        if result.status == "finished":
            self.pool.results.pop()  # counted as a trial already
        score = study.study.best_value
        test = result.metrics.get("test/accuracy")
        return [
            *([] if test is None else [f"Only the best trial is tested: accuracy {test:.3f}."]),
            f"Best of {len(study.study.trials)} trials: trial {number}, {self.metric} {score:.4f}, "
            f"with {' '.join(point)}",
        ]

    @staticmethod
    def _job(number: int, point: list[str], fixed: list[str], test: bool) -> Job:
        pruning = "~callbacks.pruning" if test else f"callbacks.pruning.trial={number}"
        return Job(
            " ".join([f"trial {number}:", *point]), [*fixed, *point, pruning, f"report.test={test}"]
        )


def register_sweepers() -> None:
    """Hydra finds the plugins of a wheel by itself, but not those of an editable install."""
    from hydra_plugins import lightning_attnsent as plugin

    OmegaConf.register_new_resolver("job_folder", job_folder, replace=True)
    Plugins.instance().register(plugin.Grid)
    Plugins.instance().register(plugin.Search)
