"""DDP on one machine, with ranks that report their errors and never outlive their parent."""

import multiprocessing
import os
import signal
from typing import Any

from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.strategies.launchers.multiprocessing import _MultiProcessingLauncher
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.process import exit_with, prepare_process
from lightning_attnsent.runs.folder import Pruned


class SpawnedDDP(DDPStrategy):
    """Lightning's default starts ranks by running the command again, which replays a sweep."""

    def _configure_launcher(self) -> None:
        self._launcher = _Launcher(self)


class _Launcher(_MultiProcessingLauncher):
    def launch(self, *args: Any, **kwargs: Any) -> Any:
        self.parent, port = os.getpid(), os.environ.get("MASTER_PORT")
        self.errors = multiprocessing.get_context("spawn").SimpleQueue()
        try:
            return super().launch(*args, **kwargs)
        except (ProcessExitedException, ProcessRaisedException):
            if self.errors.empty():
                raise
            raise self.errors.get() from None
        finally:
            for process in self.procs:  # at any moment, their checkpoints are whole
                process.kill()
                process.join()
            if port is None:  # so that the next job looks for a free one
                os.environ.pop("MASTER_PORT", None)

    def _wrapping_function(self, *args: Any, **kwargs: Any) -> None:
        exit_with(self.parent)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too
        prepare_process()
        try:
            super()._wrapping_function(*args, **kwargs)
        except (UserError, Pruned) as error:  # PyTorch would pass on only a traceback's text
            self.errors.put(error)
            os._exit(1)
