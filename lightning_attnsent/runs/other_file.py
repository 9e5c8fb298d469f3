"""Runs scored on another labelled file in place of their own test rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from rich.progress import track

from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.streaming import console
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.runs.ranking import without_test
from lightning_attnsent.runs.reading import FinishedRun, LeftOut
from lightning_attnsent.tables.reader import describe_skipped


@dataclass(frozen=True)
class OtherFile:
    """A file and its labelled rows. `device` and `allow` are as for `Predictor.load`."""

    path: Path
    rows: Labelled
    device: str = "cpu"
    allow: Collection[str] = ()

    def score_all(self, runs: list[FinishedRun]) -> list[FinishedRun | LeftOut]:
        console.print(*self.rows.notes, *describe_skipped(self.rows.skipped), sep="\n")
        quiet = not console.is_terminal
        shown = track(runs, "Scoring the runs", console=console, transient=True, disable=quiet)
        return [self._score(run) for run in shown]

    def _score(self, run: FinishedRun) -> FinishedRun | LeftOut:
        # Imported here, so that a comparison of stored scores starts without torch.
        from lightning_attnsent.data.splits import encode_labels
        from lightning_attnsent.inference.predictor import Predictor

        try:
            predictor = Predictor.load(run.folder, self.device, allow=self.allow)
            targets = encode_labels(self.rows.labels, predictor.labels)
        except UserError as error:
            return LeftOut(run.folder, "unusable on this file", str(error))
        probabilities = predictor.probabilities(self.rows.texts)
        outcome = Outcome(probabilities, predictor.decide(probabilities), targets, predictor.labels)
        return FinishedRun(
            run.folder,
            replace(run.record, test_rows=str(self.path)),
            without_test(run).metrics | outcome.scores("test/"),
            outcome,
        )
