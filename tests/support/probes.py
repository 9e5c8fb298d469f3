"""Callbacks that break a run, or watch it, from inside its own processes."""

import json
import os
import signal
from pathlib import Path

import torch
from pytorch_lightning import Callback


class Fault(Callback):
    """Strikes in the middle of an epoch. With a `once` file, only while that file is missing."""

    def __init__(self, kind: str, epoch: int = 1, seed: int | None = None, once: str = ""):
        self.kind, self.epoch, self.seed, self.once = kind, epoch, seed, once

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        due = (trainer.current_epoch + 1, batch_idx) == (self.epoch, 1) and trainer.is_global_zero
        if not due or self.seed not in (None, trainer.datamodule.seed):
            return
        if self.once:
            if Path(self.once).exists():
                return
            Path(self.once).touch()
        if self.kind == "nan":
            for parameter in pl_module.parameters():
                parameter.detach().fill_(torch.nan)
        elif self.kind == "bug":
            raise ZeroDivisionError("a bug")
        elif self.kind == "ctrl_c":  # a terminal sends it to every process of the command
            os.killpg(os.getpgrp(), signal.SIGINT)
        else:
            os.kill(os.getpid(), signal.Signals[self.kind])


class Witness(Callback):
    """Writes what each rank has seen by the end of its latest epoch."""

    def __init__(self, folder: str = ""):
        self.folder, self.rows = folder, []

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        self.rows += batch.rows.tolist()

    def on_train_epoch_end(self, trainer, pl_module):
        splits = trainer.datamodule.splits
        seen = {
            "pid": os.getpid(),
            "threads": [torch.get_num_threads(), os.environ.get("RAYON_NUM_THREADS")],
            "steps": trainer.global_step,
            "rows": self.rows,
            "weights": sum(p.double().abs().sum().item() for p in pl_module.parameters()),
            "confusion": pl_module.outcome.confusion.tolist(),
            "val_texts": [splits.texts[i] for i in splits.val],
            "val_targets": splits.targets[splits.val].tolist(),
        }
        folder = Path(self.folder or trainer.default_root_dir)
        (folder / f"rank{trainer.global_rank}.json").write_text(json.dumps(seen))
