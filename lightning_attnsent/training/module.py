"""The LightningModule: how a network is trained and validated."""

import math
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

import lightning_attnsent.conf as conf
from lightning_attnsent.checkpoint import Facts, ModelCard, Spec
from lightning_attnsent.data.batching import Batch
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.errors import UserError
from lightning_attnsent.metrics import Outcome
from lightning_attnsent.nn import ContextualEmbedding
from lightning_attnsent.training.calibration import fit_calibration
from lightning_attnsent.training.crossfit import HeldOutEvidence, evidence_spec
from lightning_attnsent.training.settings import Learning, factory

_ADVERSARIAL_RAMP = 100  # steps; at full strength from the start, the noise stalls learning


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
    evidence = evidence_spec(ngram_evidence, data)
    facts = Facts(data.source.name or "", data.class_rows.tolist())
    return ModelCard(
        embedding, encoder, attention, evidence, tokenizer.size, labels, tokenizer.definition,
        tokenizer.max_tokens, pretrained, facts,
    )  # fmt: skip


class SentimentModule(LightningModule):
    """Builds the network that `card` describes, and stores the card in every checkpoint.

    Without `settings`, it learns as `conf/config.yaml` says.
    """

    def __init__(
        self, card: ModelCard, data: SentimentData, settings: Learning | None = None
    ) -> None:
        super().__init__()
        self.card, self.network = card, card.build()
        self.settings = settings = settings or Learning(**conf.read("config"))
        self.loss, self.unknown = factory("loss", settings.loss), data.tokenizer.unknown
        self.adversarial = settings.regularization.adversarial_for(data.training_tokens)
        # A transformer would have to read every changed text anew, and its states be cached too.
        is_contextual = isinstance(self.network.embedding, ContextualEmbedding)
        self.word_dropout = 0.0 if is_contextual else settings.regularization.word_dropout
        self.shares = data.class_rows / data.class_rows.sum()
        shares = torch.from_numpy(self.shares)
        self.network.start_at(shares)
        self.network.decision_weights.copy_((shares.max() / shares) ** settings.favour_rare_classes)
        evidence = self.network.evidence
        self.held_out = HeldOutEvidence(evidence, data) if evidence else None
        self._seen: list[tuple[Tensor, Tensor, Tensor]] = []  # rows, logits, targets
        self._rate_factors = True
        self.scores: dict[str, float] = {}  # of the latest validation or test

    def __setattr__(self, name: str, value: Any) -> None:
        """Lightning notes the running hook's name here some 30 times a step, and `nn.Module` would
        check each time whether that is a parameter: 3% of a step on sentences."""
        if name in self.__dict__ and (value is None or isinstance(value, str)):
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        if self.word_dropout:
            dropped = torch.rand(batch.tokens.shape, device=self.device) < self.word_dropout
            batch = batch._replace(tokens=batch.tokens.masked_fill(dropped, self.unknown))
        loss, logits = self._objective(
            batch, self._worst_noise(batch) if self.adversarial else None
        )
        return {"loss": loss, "logits": logits.detach()}

    def _objective(self, batch: Batch, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        logits = self.network(
            batch.tokens,
            batch.lengths,
            evidence=self.held_out(batch) if self.held_out else None,
            noise=noise,
            dropout=self.settings.regularization.dropout,
        ).logits
        return self.loss(logits.float(), batch.targets).mean(), logits

    def _worst_noise(self, batch: Batch) -> Tensor:
        """A step along the loss's gradient for each text. No weight's gradient is computed."""
        trained = [p for p in self.parameters() if p.requires_grad]
        for parameter in trained:
            parameter.requires_grad_(False)
        vectors = self.network.embedding(batch.tokens, batch.lengths).dense()
        noise = torch.zeros_like(vectors, requires_grad=True)
        total = len(noise) * self._objective(batch, noise)[0]  # the mean underflows in float16
        (gradient,) = torch.autograd.grad(total, noise)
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
        fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        self._score("val/", calibrate=self.settings.calibrate and fitting)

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
            temperature, bias = fit_calibration(logits.numpy(), targets.numpy(), self.shares)
            self.network.temperature.fill_(temperature)
            self.network.calibration_bias.copy_(torch.from_numpy(bias))
        probabilities = self.network.probabilities(logits.to(self.device)).cpu()
        predicted = self.network.decide(probabilities)
        self.outcome = Outcome(
            probabilities.numpy(), predicted.numpy(), targets.numpy(), self.card.labels
        )
        self.scores = self.outcome.scores(prefix)
        self.log_dict(self.scores, logger=False, sync_dist=False)

    def configure_optimizers(self) -> Any:
        build, schedule = factory("optimizer", self.settings.optimizer), self.settings.schedule
        try:
            optimizer = build(self._parameter_groups())
        except (ValueError, RuntimeError) as error:
            raise UserError(f"optimizer: {error}") from error
        for group in optimizer.param_groups:
            group["lr"] *= group.pop("factor")
        if not schedule.decay:
            return optimizer
        total = int(self.trainer.estimated_stepping_batches)
        scheduler = LambdaLR(optimizer, lambda step: schedule.factor(step, total))
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def _parameter_groups(self) -> list[dict[str, Any]]:
        """A layer of the network may have a `learning_rate_factor`."""
        groups: dict[float, list[Tensor]] = {1.0: []}
        for layer in self.network.children():
            factor = getattr(layer, "learning_rate_factor", 1.0) if self._rate_factors else 1.0
            groups.setdefault(factor, []).extend(p for p in layer.parameters() if p.requires_grad)
        return [{"params": group, "factor": factor} for factor, group in groups.items()]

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
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            norm = get_total_norm([p.grad for p in parameters if p.grad is not None])
            if not norm.is_cpu or norm > gradient_clip_val:  # a GPU would have to be waited for
                clip_grads_with_norm_(parameters, gradient_clip_val, norm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= self.card.to_checkpoint()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A run that began with one learning rate for all layers continues with one."""
        for state in checkpoint.get("optimizer_states", []):
            self._rate_factors = len(state["param_groups"]) > 1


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
