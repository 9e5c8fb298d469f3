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

_TITLE = "# A text classifier from lightning-attnsent"
_README = """\
{title}

Its classes are {classes}.
{training}

Run `pip install onnxruntime tokenizers`, and then these lines in this folder:

```python
import json
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file("tokenizer.json")
session = onnxruntime.InferenceSession("model.onnx")
labels = json.load(open("labels.json", encoding="utf-8"))

ids = tokenizer.encode("The food was great").ids
inputs = {{"tokens": [ids + [0]], "lengths": [len(ids)]}}  # the padding serves an empty text
(prediction,), (probabilities,) = session.run(["prediction", "probabilities"], inputs)
print(labels[prediction], probabilities[prediction])
```

For a batch, pad `tokens` at the end with zeros. The tokenizer keeps a text's first {max_tokens:,}
tokens. `probabilities` are calibrated, and in the order of `labels.json`.
"""


class _Graph(nn.Module):
    def __init__(self, network: Classifier, unknown: int) -> None:
        super().__init__()
        self.network, self.unknown = network, unknown

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens = tokens.masked_fill(lengths[:, None] == 0, self.unknown)  # as for any empty text
        output = self.network(tokens, lengths.clamp(min=1))
        probabilities = self.network.probabilities(output.logits)
        return probabilities, output.weights, self.network.decide(probabilities)


def export(run: str | Path, folder: Path, allow: Collection[str] = ()) -> list[Path]:
    """Write `model.onnx`, `tokenizer.json`, `labels.json` and `README.md` into `folder`."""
    import_extra("onnx", "export")
    if (readme := folder / "README.md").exists() and _TITLE.encode() not in readme.read_bytes():
        raise UserError(f"The export would replace {readme}. Give --output another folder.")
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
            output_names=["probabilities", "attention", "prediction"],
            dynamic_axes={
                "tokens": by_token,
                "lengths": {0: "batch"},
                "probabilities": {0: "batch"},
                "attention": by_token,
                "prediction": {0: "batch"},
            },
            dynamo=False,
        )
    paths = [folder / name for name in ("model.onnx", "tokenizer.json", "labels.json", "README.md")]
    with atomic(paths[0]) as partial:
        partial.write_bytes(model.getvalue())
    write_text(paths[1], predictor.tokenizer.standalone())
    write_text(paths[2], json.dumps(predictor.labels, ensure_ascii=False))
    write_text(paths[3], _readme(predictor))
    return paths


def _readme(predictor: Predictor) -> str:
    facts = predictor.facts
    classes = [f"`{label}`" for label in predictor.labels]
    training = "Its checkpoint records neither its training data nor its scores."
    if facts.class_rows:
        classes = [f"{c} ({n:,} rows)" for c, n in zip(classes, facts.class_rows, strict=True)]
        training = f"It was trained on {sum(facts.class_rows):,} rows of `{facts.data_name}`."
    for part, name in (("val", "validation"), ("test", "test")):
        if f"{part}/accuracy" in facts.scores:
            training += (
                f"\nOn the {name} rows, its accuracy is {facts.scores[f'{part}/accuracy']:.3f} "
                f"and its macro-F1 is {facts.scores[f'{part}/macro_f1']:.3f}."
            )
    training = "\n".join([training, *facts.caveats])
    return _README.format(
        title=_TITLE,
        classes=", ".join(classes),
        training=training,
        max_tokens=predictor.tokenizer.max_tokens,
    )
