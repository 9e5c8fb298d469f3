"""One run, from settings to metrics."""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import RichProgressBar

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.integrations.process import first_rank
from lightning_attnsent.integrations.tracking import Tracker, open_tracker
from lightning_attnsent.nn.kernels import set_fast
from lightning_attnsent.reporting import terminal
from lightning_attnsent.reporting.run_report import evaluate
from lightning_attnsent.runs.folder import Record, RunFolder
from lightning_attnsent.training.averaging import WeightAveraging
from lightning_attnsent.training.checkpointing import KeepBest
from lightning_attnsent.training.hardware import build_trainer, choose_accelerator
from lightning_attnsent.training.history import History
from lightning_attnsent.training.module import SentimentModule, describe_model
from lightning_attnsent.training.settings import Settings, checked, prepared


class ProgressBar(RichProgressBar):
    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        return dict(trainer.progress_bar_metrics)  # without the logger's version number

    def _get_train_description(self, current_epoch: int) -> str:
        return f"Epoch {current_epoch + 1}/{self.trainer.max_epochs}"  # from 1, as in the results


def load_data(settings: Settings) -> SentimentData:
    data = SentimentData(
        prepared("data", settings.data.source)(),
        prepared("tokenizer", settings.tokenizer)(),
        prepared("data.split", settings.data.split)(),
        settings.data.batch_size,
        settings.data.max_tokens,
        settings.seed,
    )
    with terminal.working("Preparing the data"):
        data.setup()
    terminal.say(*data.describe())
    return data


def build_module(settings: Settings, data: SentimentData) -> SentimentModule:
    torch.manual_seed(settings.seed)
    embedding = prepared("embedding", settings.embedding)()
    card = describe_model(
        data,
        embedding.spec(data.tokenizer),
        checked("encoder", settings.encoder),
        checked("attention", settings.attention),
        settings.ngram_evidence,
        embedding.origin,
    )
    optimizer = prepared("optimizer", settings.optimizer)
    try:
        optimizer([torch.zeros(1)])
    except (ValueError, RuntimeError) as error:
        raise UserError(f"optimizer: {error}") from error
    loss = prepared("loss", settings.loss)
    module = SentimentModule(
        card, data, optimizer, settings.schedule, settings.regularization, loss, settings.calibrate
    )
    terminal.say(*embedding.start(module.network.embedding, data))
    set_fast(module.network, settings.fast_kernels)
    if choose_accelerator(settings.trainer.accelerator) == "cpu":
        with terminal.working("Loading the kernels (the first run compiles them)"):
            module.network.warm_up()
    if settings.trainer.enable_progress_bar:
        terminal.show_network(module.network)
    return module


def fit(
    settings: Settings,
    data: SentimentData,
    module: SentimentModule,
    folder: RunFolder,
    tracker: Tracker,
) -> Trainer:
    """Train, from the folder's `last.ckpt` if it has one."""
    history = History(settings.seed)
    callbacks: list[Callback] = [WeightAveraging(settings.averaging)] if settings.averaging else []
    callbacks += [
        history,
        *tracker.callbacks(data),
        KeepBest(folder, history, settings.stopping),
    ]
    callbacks += [
        prepared(f"callbacks.{name}", node)() for name, node in settings.callbacks.items()
    ]
    if settings.trainer.enable_progress_bar:
        callbacks += [ProgressBar(refresh_rate=4)]
    options: dict[str, Any] = {"limit_val_batches": None if len(data.splits.val) else 0} | dict(
        settings.trainer
    )
    trainer = build_trainer(
        **options, callbacks=callbacks, logger=tracker.logger or False, default_root_dir=folder.path
    )
    last = folder.last
    trainer.fit(
        module, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True
    )
    return trainer


def run(settings: Settings, folder: RunFolder, record: Record, config: str) -> dict[str, float]:
    """Train, test the best checkpoint, and fill the folder. `config` is the settings as YAML."""
    accelerator = choose_accelerator(settings.trainer.accelerator)
    data = load_data(settings)
    module = build_module(settings, data)
    if not first_rank():  # started by torchrun or srun: the first rank owns the folder
        fit(settings, data, module, folder, Tracker())
        return {}
    if record.data not in ("", data.splits.digest()):
        raise UserError(f"The data has changed since {folder.path} began. Start a new run.")
    record.data, record.test_rows = data.splits.digest(), data.splits.digest(data.splits.test)
    with folder.running(record, config), open_tracker(settings, folder, record) as tracker:
        fit(settings, data, module, folder, tracker)
        best = torch.load(folder.best, "cpu", weights_only=True)
        module.load_state_dict(best["state_dict"])
        predictor = Predictor(module.network.to(accelerator), data.tokenizer, data.splits.labels)
        report = evaluate(predictor, data, settings.report, folder, record.name, config)
        tracker.finish(report, folder)
    terminal.show_run(report, folder.path)
    terminal.say(*tracker.last_words())
    return report.metrics
