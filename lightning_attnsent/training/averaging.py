"""A moving average of the weights, which is what gets validated and saved."""

from typing import Annotated, Any

from annotated_types import Gt, Le
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor


class WeightAveraging(Callback):
    """Averages over about the last `window` share of the steps so far (Shamir and Zhang, 2013), so
    one setting serves 200 steps and 200,000.

    Lightning's own callback copies every buffer at each update, among them the frozen table and the
    n-gram evidence: 0.47 ms against 0.03 ms here, where a step on short texts takes 2 ms.
    """

    EVERY = 4  # steps

    def __init__(self, window: Annotated[float, Gt(0), Le(1)]) -> None:
        self.window = window
        self.spare: list[Tensor] = []  # the average while training, the trained weights otherwise
        self.training = False

    @staticmethod
    def _weights(module: LightningModule) -> list[Tensor]:
        return [p.detach() for p in module.parameters() if p.requires_grad]

    def _switch(self, module: LightningModule, training: bool) -> None:
        if training != self.training:
            weights = self._weights(module)
            aside = [w.clone() for w in weights]
            for weight, value in zip(weights, self.spare or aside, strict=True):
                weight.copy_(value)
            self.spare, self.training = aside, training

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self._switch(pl_module, training=True)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        step = trainer.global_step
        if step % self.EVERY == 0 or self.window * step < self.EVERY:
            share = min(1.0, self.EVERY / (self.window * max(step, 1)))
            for average, weight in zip(self.spare, self._weights(pl_module), strict=True):
                average.lerp_(weight, share)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._switch(pl_module, training=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._switch(pl_module, training=False)

    def state_dict(self) -> dict[str, Any]:
        return {"trained": self.spare}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.spare = state_dict["trained"]
