"""DistilBERT as an int8 ONNX model, the usual way to serve a transformer on a CPU.

python benchmarks/peers/distilbert_onnx.py FOLDER    writes the model, for `DistilBert(FOLDER)`
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
import tokenizers

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS_PER_BATCH = 32


class DistilBert:
    """Reads texts in batches of similar length, so that little time goes into padding."""

    def __init__(self, folder: str | Path, threads: int = 0) -> None:
        folder, options = Path(folder), onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads  # 0 takes all cores
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(512)
        self.labels: list[str] = json.loads((folder / "labels.json").read_bytes())

    def probabilities(self, texts: list[str]) -> npt.NDArray[np.float32]:
        ids = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(row) for row in ids])
        logits = np.empty((len(texts), len(self.labels)), np.float32)
        for start in range(0, len(texts), TEXTS_PER_BATCH):
            rows = order[start : start + TEXTS_PER_BATCH]
            width = len(ids[rows[-1]])
            padded = np.array([ids[row] + [0] * (width - len(ids[row])) for row in rows])
            inputs = {"input_ids": padded, "attention_mask": (padded > 0).astype(np.int64)}
            logits[rows] = self.session.run(None, inputs)[0]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


def export(folder: Path) -> None:
    """Export, fuse the layers with ONNX Runtime's transformer optimiser, and quantise."""
    import onnx
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        NAME, attn_implementation="eager"
    ).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    example = tokenizer(["A good film.", "Bad."], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        exported, fused = f"{scratch}/exported.onnx", f"{scratch}/fused.onnx"
        torch.onnx.export(
            model,
            tuple(example[name] for name in names),
            exported,
            input_names=names,
            dynamic_axes={name: {0: "batch", 1: "time"} for name in names},
            dynamo=False,
        )
        optimize_model(exported, "bert", model.config.n_heads, model.config.dim).save_model_to_file(
            fused
        )
        quantize_dynamic(
            fused,
            folder / "model.onnx",
            per_channel=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "labels.json").write_text(json.dumps(list(model.config.id2label.values())))


if __name__ == "__main__":
    export(Path(sys.argv[1]))
