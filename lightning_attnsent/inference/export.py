"""ONNX export, with dynamic batch size and length."""

import io
import json
import warnings
from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor, nn

from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.nn import Classifier, ContextualEmbedding
from lightning_attnsent.storage import atomic, write_text


class _Graph(nn.Module):
    def __init__(self, network: Classifier, unknown: int) -> None:
        super().__init__()
        self.network, self.unknown = network, unknown

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens.masked_fill(lengths[:, None] == 0, self.unknown)  # as for any empty text
        output = self.network(tokens, lengths.clamp(min=1))
        return self.network.probabilities(output.logits), output.weights


def export(run: str | Path, folder: Path, allow: Collection[str] = ()) -> list[Path]:
    """Write `model.onnx`, `tokenizer.json` and `labels.json` into `folder`."""
    import_extra("onnx", "export")
    predictor = Predictor.load(run, fast=False, allow=allow)
    if isinstance(predictor.network.embedding, ContextualEmbedding):
        raise UserError(
            "A model with embedding=contextual needs its transformer and cannot be exported. "
            "Train with embedding=minilm for one that can."
        )
    model, by_token = io.BytesIO(), {0: "batch", 1: "time"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about tracing, whose result the tests check
        # The dynamo exporter freezes the time axis from its second export in a process on.
        torch.onnx.export(
            _Graph(predictor.network, predictor.tokenizer.unknown).eval(),
            (torch.zeros(2, 5, dtype=torch.long), torch.tensor([5, 3])),
            model,  # type: ignore[arg-type]
            input_names=["tokens", "lengths"],
            output_names=["probabilities", "attention"],
            dynamic_axes={
                "tokens": by_token,
                "lengths": {0: "batch"},
                "probabilities": {0: "batch"},
                "attention": by_token,
            },
            dynamo=False,
        )
    paths = [folder / name for name in ("model.onnx", "tokenizer.json", "labels.json")]
    with atomic(paths[0]) as partial:
        partial.write_bytes(model.getvalue())
    write_text(paths[1], predictor.tokenizer.standalone())
    write_text(paths[2], json.dumps(predictor.labels, ensure_ascii=False))
    return paths
