"""Teachers: models that label text for a student, and the cache of their outputs."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np
import numpy.typing as npt
import torch
import xxhash

from lightning_attnsent.data.batching import by_budget
from lightning_attnsent.data.seen import Seen
from lightning_attnsent.errors import UserError, import_extra
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.nn import ContextualEmbedding
from lightning_attnsent.storage import (
    atomic,
    cache_dir,
    checkpoint_of,
    digest,
    key_of,
    writing_to_cache,
)
from lightning_attnsent.text.chunks import valid
from lightning_attnsent.text.pretrained import hub_file

Logits = npt.NDArray[np.float32]  # (texts, classes)
_VOCABULARIES = ["tokenizer.json", "vocab.*", "*.model"]
_MODEL_FILES = ["*.safetensors", "*.index.json", "*config.json", "*token*.json", "merges.txt"]
_MODEL_FILES += _VOCABULARIES
_MAX_TOKENS = 512  # of a text that a transformer reads
_CPU_TOKENS, _GPU_TOKENS = 1024, 32_768  # in a batch


class Teacher:
    labels: list[str]
    key: str  # identifies the model by its content
    megabytes: float
    seen: Seen | None = Seen()  # None for one of our models that does not record its texts

    def logits(self, texts: list[str]) -> Logits:
        raise NotImplementedError


def open_teacher(name: str, device: str, allow: Collection[str] = ()) -> Teacher:
    """One of our runs or checkpoints, or a Hugging Face classifier by its name or folder."""
    path = Path(name)
    if checkpoint_of(path).is_file():
        return RunTeacher(path, device, allow)
    return HubTeacher(path if path.is_dir() else _download(name), device)


class RunTeacher(Teacher):
    """A model of this package."""

    def __init__(self, run: Path, device: str, allow: Collection[str] = ()) -> None:
        file = checkpoint_of(run)
        self.model = model = Predictor.load(file, device, allow=allow)
        self.labels, self.key = model.labels, key_of(file)
        self.megabytes = file.stat().st_size / 1e6
        self.seen = Seen.unpack(model.facts.seen) if model.facts.seen else None
        if isinstance(transformer := model.network.embedding, ContextualEmbedding):
            transformer.precision = _fastest_precision(device)
            weights = hub_file(transformer.name, transformer.revision, "model.safetensors")
            self.megabytes += weights.stat().st_size / 1e6

    def logits(self, texts: list[str]) -> Logits:
        return np.log(self.model.probabilities(texts).clip(1e-12))


class HubTeacher(Teacher):
    """A Hugging Face text classifier. Its weights are loaded when it first has a text to read."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device = folder, device
        files = {path.name: path for pattern in _MODEL_FILES for path in folder.glob(pattern)}
        weights = [path for path in files.values() if path.suffix == ".safetensors"]
        if not _is_whole(folder):
            raise UserError(
                f"The teacher {folder} is neither a finished run nor a Hugging Face model with "
                "config.json, a tokenizer and safetensors weights. Other weights are not loaded."
            )
        config = self._load("AutoConfig")
        if (
            not any(kind.endswith("SequenceClassification") for kind in config.architectures or [])
            or config.problem_type not in (None, "single_label_classification")
            or config.num_labels < 2
        ):
            raise UserError(
                f"The teacher {folder} is not a classifier that gives each text one class. To "
                "learn from a plain encoder, use teacher=contextual with labelled rows."
            )
        self.labels = [config.id2label[i] for i in range(config.num_labels)]
        self.key, self.megabytes = key_of(files), sum(f.stat().st_size for f in weights) / 1e6

    def _load(self, kind: str, **options: Any) -> Any:
        transformers = import_extra("transformers", "contextual")
        transformers.logging.disable_progress_bar()
        try:
            return getattr(transformers, kind).from_pretrained(
                self.folder, trust_remote_code=False, **options
            )
        except Exception as error:  # each file format has errors of its own
            raise UserError(
                f"The teacher {self.folder} cannot be loaded. It must be complete, and need no "
                f"code of its own. The cause: {str(error).splitlines()[0]}"
            ) from error

    @cached_property
    def _model_and_tokenizer(self) -> tuple[Any, Any]:
        model = self._load("AutoModelForSequenceClassification", use_safetensors=True)
        model.to(self.device, _fastest_precision(self.device))
        return model.eval(), self._load("AutoTokenizer")

    def logits(self, texts: list[str]) -> Logits:
        model, tokenizer = self._model_and_tokenizer
        positions = getattr(model.config, "max_position_embeddings", _MAX_TOKENS + 2)
        limit = min(_MAX_TOKENS, tokenizer.model_max_length, positions - 2)  # RoBERTa skips two
        ids = tokenizer([*map(valid, texts)], truncation=True, max_length=limit)["input_ids"]
        logits = np.empty((len(texts), len(self.labels)), np.float32)
        budget = _CPU_TOKENS if self.device == "cpu" else _GPU_TOKENS
        pads = tokenizer.pad_token is not None  # otherwise each text is a batch
        for rows in by_budget(np.array([len(row) for row in ids]), budget if pads else 1):
            inputs = {"input_ids": [ids[row] for row in rows]}
            batch = tokenizer.pad(inputs, padding=pads, return_tensors="pt")
            with torch.inference_mode():
                logits[rows] = model(**batch.to(self.device)).logits.float().cpu().numpy()
        return logits


def _is_whole(folder: Path) -> bool:
    needed = [["config.json"], ["*.safetensors"], _VOCABULARIES]
    return all(any(any(folder.glob(name)) for name in choices) for choices in needed)


def _download(name: str) -> Path:
    """The folder of a model on the hub. A cached copy is used as it is, without the network."""
    import huggingface_hub as hub

    with suppress(Exception):  # the hub's client raises those of its HTTP library too
        folder = Path(
            hub.snapshot_download(name, allow_patterns=_MODEL_FILES, local_files_only=True)
        )
        if _is_whole(folder):
            return folder
    try:
        hub_file(name, None, "config.json")  # fails quickly without a network
        return Path(hub.snapshot_download(name, allow_patterns=_MODEL_FILES))
    except Exception as error:
        raise UserError(
            f"teacher={name} is no run, checkpoint or folder, and no model of that name could be "
            "downloaded from Hugging Face. Check the name and the network."
        ) from error


def _fastest_precision(device: str) -> torch.dtype:
    """bfloat16 where the hardware computes in it, which moves a probability by about 0.001."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and llvmlite.binding.get_host_cpu_features().get("avx512bf16")
    return torch.bfloat16 if native else torch.float32


class CachedOutputs:
    """A teacher's logits for any text that it has ever read. Each call that computes some adds one
    file, so a killed pass continues, and other runs and other subsets of the text reuse them."""

    def __init__(self, teacher: Teacher) -> None:
        self.teacher, self.folder = teacher, cache_dir() / "teachers" / teacher.key
        self.row = np.dtype([("text", np.uint64), ("logits", np.float32, len(teacher.labels))])
        files = [np.empty(0, self.row)]
        for path in sorted(self.folder.glob("*.npy")):
            with suppress(OSError, ValueError, EOFError):  # a damaged file is computed again
                files.append(np.load(path))
        known = np.concatenate(files)
        self.hashes, first = np.unique(known["text"], return_index=True)
        self.known = known["logits"][first]

    def logits(self, texts: list[str]) -> Logits:
        rows = np.empty(len(texts), self.row)
        rows["text"] = [xxhash.xxh3_64_intdigest(text.encode()) for text in texts]
        at = np.searchsorted(self.hashes, rows["text"])
        new = at == np.searchsorted(self.hashes, rows["text"], side="right")
        rows["logits"][~new] = self.known[at[~new]]
        if new.any():
            rows["logits"][new] = self.teacher.logits([texts[i] for i in np.flatnonzero(new)])
            path = self.folder / f"{digest([rows['text'][new].tobytes()])}.npy"
            with writing_to_cache(), atomic(path) as partial, partial.open("wb") as file:
                np.save(file, rows[new])
        return rows["logits"]
