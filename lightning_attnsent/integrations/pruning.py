"""Ending a search's trial as soon as it falls behind the others."""

from pathlib import Path
from typing import Annotated

import optuna
from annotated_types import Ge
from pytorch_lightning import Callback, LightningModule, Trainer

from lightning_attnsent.integrations.study import NAME, storage
from lightning_attnsent.runs.folder import Pruned


class Pruning(Callback):
    """Stops a trial whose best score so far is worse than the finished trials' median at that
    epoch. It waits for `startup_trials` to finish, and for `warmup_epochs` of each trial."""

    def __init__(
        self,
        directory: Path,
        trial: int,
        metric: str,
        startup_trials: Annotated[int, Ge(0)],
        warmup_epochs: Annotated[int, Ge(0)],
    ) -> None:
        self.directory, self.trial, self.metric = directory, trial, metric
        self.pruner = optuna.pruners.MedianPruner(startup_trials, warmup_epochs)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        score, epoch = trainer.callback_metrics.get(self.metric), trainer.current_epoch + 1
        hopeless = trainer.is_global_zero and score is not None and self._lags(float(score), epoch)
        # After the last epoch there is nothing left to save.
        if trainer.strategy.broadcast(hopeless) and epoch != trainer.max_epochs:
            raise Pruned

    def _lags(self, score: float, epoch: int) -> bool:
        journal = storage(self.directory)
        study = optuna.load_study(study_name=NAME, storage=journal, pruner=self.pruner)
        key = journal.get_trial_id_from_study_id_trial_number(
            journal.get_study_id_from_name(NAME), self.trial
        )
        journal.set_trial_intermediate_value(key, epoch, score)  # a resumed epoch may repeat
        return self.pruner.prune(study, journal.get_trial(key))
