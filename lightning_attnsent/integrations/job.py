"""One Hydra job: `fit()` with a folder, a logger and a report around it."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace

from omegaconf import OmegaConf

from lightning_attnsent.checkpoint import Model
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.integrations.ranks import fit_on_devices
from lightning_attnsent.integrations.tracking import open_tracker
from lightning_attnsent.nn.kernels import tune_process
from lightning_attnsent.reporting import terminal
from lightning_attnsent.reporting.pages import RunReport, run_page
from lightning_attnsent.reporting.run_report import build_report
from lightning_attnsent.runs.identity import plain
from lightning_attnsent.runs.results import score_run, write_results
from lightning_attnsent.runs.resuming import Run
from lightning_attnsent.storage import write_text
from lightning_attnsent.training.checkpointing import CheckpointFiles
from lightning_attnsent.training.devices import first_rank, wants_ranks
from lightning_attnsent.training.fit import Fitted, fit, load_data
from lightning_attnsent.training.hardware import choose_accelerator
from lightning_attnsent.training.settings import Settings, parse


def execute(run: Run) -> dict[str, float]:
    """Train, score the best model and fill the run's folder. Returns the metrics."""
    tune_process()
    folder, record, config = run.folder, run.record, OmegaConf.to_yaml(run.config)
    settings, files = parse(plain(run.config)), CheckpointFiles(folder.best, folder.last)
    trainer = settings.trainer
    accelerator = choose_accelerator(trainer.accelerator)  # refuses before the data is read
    if not (first_rank() or wants_ranks(trainer.strategy, trainer.devices, trainer.num_nodes)):
        raise UserError("This process is one of several ranks. Add trainer=ddp (or ddp_cpu).")
    data = load_run_data(run, settings)
    if not first_rank():  # started by torchrun or srun: the first rank owns the folder
        fit(settings, data, files=files)
        return {}
    record.data, record.test_rows = data.splits.digest(), data.splits.digest(data.splits.test)
    record.data_name, record.caveats = data.source.name or record.data_name, data.corpus.caveats
    layers = f"{record.choices['encoder']}-{record.choices['attention']}"
    record.name = record.name or f"{layers}-{record.data_name}-seed{record.seed}"
    with ExitStack() as after_the_scores:  # an upload may be slow, and the run is whole without it
        with folder.running(record, config):
            tracker = after_the_scores.enter_context(open_tracker(settings, folder, record, data))
            fitted = fit_on_devices(
                settings, data, callbacks=tracker.callbacks, logger=tracker.logger, files=files
            )
            report = _score_and_save(run, fitted, data, settings, config, accelerator)
        terminal.show_run(report, folder.path)
        tracker.log_results(report)
    return report.metrics


def _score_and_save(
    run: Run, fitted: Fitted, data: SentimentData, settings: Settings, config: str, accelerator: str
) -> RunReport:
    folder, record, (card, network) = run.folder, run.record, fitted.model
    record.note_choices(accelerator=accelerator, vectors=card.pretrained)
    predictor = Predictor(network.to(accelerator), data.tokenizer, card.labels)
    results = score_run(fitted, predictor, data, settings.report)
    report = build_report(results, fitted, predictor, data, settings.report, record.name, config)
    facts = replace(
        card.facts, data_name=record.data_name, scores=results.metrics, caveats=record.caveats
    )
    Model(replace(card, facts=facts), network.cpu()).save(folder.best)
    write_text(folder.report, run_page(report))
    write_results(results, data.splits, folder)
    return report


def load_run_data(run: Run, settings: Settings) -> SentimentData:
    """The run's data. If the run began earlier, its checkpoints and its rows must be unharmed."""
    files = CheckpointFiles(run.folder.best, run.folder.last)
    # A teacher shows its own progress, which the spinner would hide.
    with nullcontext() if settings.teacher else terminal.working("Preparing the data"):
        data = load_data(settings, resumed=files.resumable_card(settings.trainer.max_epochs))
    if run.record.data not in ("", data.splits.digest()):
        raise UserError(
            f"The data has changed since {run.folder.path} began. Start a new run, in a new folder."
        )
    return data
