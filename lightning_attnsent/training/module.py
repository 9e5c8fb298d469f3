"""The LightningModule: how a network is trained and validated."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Ge
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from lightning_attnsent.checkpoint import ModelCard, Spec
from lightning_attnsent.data.batching import Batch
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.metrics import Outcome, fit_temperature
from lightning_attnsent.nn import Embedded
from lightning_attnsent.nn.types import Share
from lightning_attnsent.training.crossfit import HeldOutEvidence
from lightning_attnsent.training.losses import cross_entropy

_MAX_COUNTS = 2**24  # of n-gram evidence: 64 MB
_MAX_WEIGHT = 50  # of a rare class against the commonest, which bounds the harm of a mistyped label
_ADVERSARIAL_RAMP = 100  # steps; at full strength from the start, the noise stalls learning


@dataclass(frozen=True)
class Regularization:
    """`adversarial` is the norm of worst-case noise on a text (Miyato, Dai and Goodfellow, 2017),
    as a multiple of a typical token vector's. It doubles the work of a step, so it can be limited
    to training sets of up to `adversarial_max_tokens`, which gain the most and cost the least."""

    dropout: Share = 0.0  # on the context
    word_dropout: Share = 0.0  # words replaced by the unknown token
    adversarial: Annotated[float, Ge(0)] = 0.0
    adversarial_max_tokens: int | None = None

    def adversarial_for(self, tokens: int) -> float:
        limit = self.adversarial_max_tokens
        return self.adversarial if limit is None or tokens <= limit else 0.0


@dataclass(frozen=True)
class Schedule:
    """The learning rate falls to zero over the last `decay` share of all steps. Without decay it
    does not depend on the number of epochs, so a run can be extended."""

    decay: Annotated[float, Ge(0)] = 0.0

    def factor(self, step: int, total: int) -> float:
        return min(1.0, max(0, total - step) / (self.decay * total)) if self.decay else 1.0


def describe_model(
    data: SentimentData,
    embedding: Spec,
    encoder: Spec,
    attention: Spec,
    ngram_evidence: int = 0,
    pretrained: Spec | None = None,
) -> ModelCard:
    """The card of a model for `data`. Each layer is given as its `_target_` and arguments."""
    labels, tokenizer = data.splits.labels, data.tokenizer
    ngrams = ngram_evidence * data.training_tokens
    buckets = min(2 * ngrams, _MAX_COUNTS // len(labels))
    evidence = {"order": ngram_evidence, "buckets": buckets} if ngram_evidence else None
    return ModelCard(
        embedding, encoder, attention, evidence, tokenizer.size, labels, tokenizer.definition,
        tokenizer.max_tokens, pretrained,
    )  # fmt: skip


class SentimentModule(LightningModule):
    """Builds the network that `card` describes, and stores the card in every checkpoint."""

    def __init__(
        self,
        card: ModelCard,
        data: SentimentData,
        optimizer: Callable[..., Optimizer] = partial(torch.optim.Adam, lr=2e-3),  # noqa: B008
        schedule: Schedule = Schedule(),
        regularization: Regularization = Regularization(),
        loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy,
        calibrate: bool = True,
    ) -> None:
        super().__init__()
        self.card, self.network = card, card.build()
        self.optimizer, self.schedule, self.regularization = optimizer, schedule, regularization
        self.loss, self.calibrate, self.unknown = loss, calibrate, data.tokenizer.unknown
        self.adversarial = regularization.adversarial_for(data.training_tokens)
        # Every class weighs the same in the loss, so that a rare one is learned too.
        sizes = torch.from_numpy(np.bincount(data.splits.targets[data.splits.train])).float()
        self.class_weights: Tensor
        sizes = sizes.clamp(min=sizes.max() / _MAX_WEIGHT)
        self.register_buffer("class_weights", sizes.mean() / sizes, persistent=False)
        evidence = self.network.evidence
        self.held_out = HeldOutEvidence(evidence, data) if evidence else None
        self._seen: list[tuple[Tensor, Tensor, Tensor]] = []  # rows, logits, targets
        self.outcome: Outcome | None = None  # of the latest validation or test

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        tokens, settings = batch.tokens, self.regularization
        if settings.word_dropout:
            dropped = torch.rand(tokens.shape, device=self.device) < settings.word_dropout
            tokens = tokens.masked_fill(dropped, self.unknown)
        embedded = self.network.embedding(tokens, batch.lengths)
        if self.adversarial:
            vectors = embedded.dense()
            embedded = Embedded(vectors + self._worst_noise(vectors.detach(), batch))
        loss, logits = self._objective(embedded, batch)
        return {"loss": loss, "logits": logits.detach()}

    def _objective(self, embedded: Embedded, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.held_out:
            embedded = embedded.beside(self.held_out(batch))
        logits = self.network.classify(embedded, batch.lengths, self.regularization.dropout).logits
        losses = self.loss(logits.float(), batch.targets) * self.class_weights[batch.targets]
        return losses.mean(), logits

    def _worst_noise(self, vectors: Tensor, batch: Batch) -> Tensor:
        """A step along the loss's gradient for each text. No weight's gradient is computed."""
        trained = [p for p in self.parameters() if p.requires_grad]
        for parameter in trained:
            parameter.requires_grad_(False)
        probe = vectors.detach().requires_grad_()
        loss, _ = self._objective(Embedded(probe), batch)
        (gradient,) = torch.autograd.grad(
            len(probe) * loss, probe
        )  # the mean underflows in float16
        for parameter in trained:
            parameter.requires_grad_(True)
        typical = vectors.norm() / math.sqrt(vectors[..., 0].numel())
        size = self.adversarial * min(1.0, self.global_step / _ADVERSARIAL_RAMP) * typical
        return gradient * (size / gradient.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12))

    def validation_step(self, batch: Batch) -> None:
        logits = self.network(batch.tokens, batch.lengths).logits
        self._seen.append((batch.rows, logits.float(), batch.targets))

    def test_step(self, batch: Batch) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        self._score(
            "val/",
            self.calibrate and self.trainer.state.fn == "fit" and not self.trainer.sanity_checking,
        )

    def on_test_epoch_end(self) -> None:
        self._score("test/", calibrate=False)

    def _score(self, prefix: str, calibrate: bool) -> None:
        """Score all ranks' rows together, each row once."""
        own = [torch.cat(column).cpu() for column in zip(*self._seen, strict=True)]
        parts = from_all_ranks(self.trainer, own)
        self._seen.clear()
        rows, logits, targets = map(torch.cat, zip(*parts, strict=True))
        once = np.unique(rows, return_index=True)[1]
        logits, targets = logits[once], targets[once]
        require_finite(logits.sum().item())
        if calibrate:
            self.network.temperature.fill_(fit_temperature(logits, targets))
        probabilities = self.network.probabilities(logits.to(self.device)).cpu()
        self.outcome = Outcome(probabilities.numpy(), targets.numpy())
        self.log_dict(self.outcome.scores(prefix), logger=False, sync_dist=False)

    def configure_optimizers(self) -> Any:
        optimizer = self.optimizer([p for p in self.parameters() if p.requires_grad])
        total = int(self.trainer.estimated_stepping_batches) if self.schedule.decay else 0
        scheduler = LambdaLR(optimizer, lambda step: self.schedule.factor(step, total))
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """By norm. Lightning's own refuses a fused optimiser in mixed precision."""
        if gradient_clip_val:
            scaler = getattr(self.trainer.precision_plugin, "scaler", None)
            if scaler and optimizer.defaults.get("fused"):
                scaler.unscale_(optimizer)
            # clip_grad_norm_, less its bookkeeping, which takes longer than the arithmetic.
            gradients = [p.grad for p in optimizer.param_groups[0]["params"] if p.grad is not None]
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            if not norm.is_cpu or norm > gradient_clip_val:
                torch._foreach_mul_(gradients, (gradient_clip_val / norm).clamp(max=1))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= self.card.to_checkpoint()


def from_all_ranks(trainer: Trainer, value: Any) -> list[Any]:
    values = [value] * trainer.world_size
    if trainer.world_size > 1:
        torch.distributed.all_gather_object(values, value)
    return values


def require_finite(loss: float) -> None:
    if not np.isfinite(loss):
        raise UserError(
            "The loss is no longer finite, so training stopped; any best checkpoint is kept. "
            "Lower optimizer.lr, or set trainer.gradient_clip_val=1 or trainer.precision=32."
        )
