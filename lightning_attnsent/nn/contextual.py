"""A frozen transformer's token states as the embedding."""

from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lightning_attnsent.nn.embeddings import Embedding
from lightning_attnsent.nn.types import Embedded, Size

_TOKENS_PER_PASS = 4096


class Store(Protocol):
    """Keeps a text's states, in float16, under its ids."""

    def __contains__(self, key: bytes) -> bool: ...
    def __getitem__(self, key: bytes) -> bytes: ...
    def __setitem__(self, key: bytes, value: bytes) -> None: ...


@cache
def _transformer(
    name: str, revision: str | None, device: torch.device, precision: torch.dtype
) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    model = transformers.AutoModel.from_pretrained(name, use_safetensors=True, **source)
    return model.to(device, precision).eval(), transformers.AutoTokenizer.from_pretrained(
        name, **source
    )


class ContextualEmbedding(Embedding):
    """The last layer of the Hugging Face encoder `name`, normalised, for its tokenizer's ids.

    The transformer is no part of the state dict, and is loaded only when a text is not in `store`.
    """

    def __init__(self, vocab_size: int, name: str, size: Size, revision: str | None = None) -> None:
        super().__init__()
        self.name, self.revision, self.output_size = name, revision, size
        self.store: Store | None = None
        self.precision = torch.float32  # in which the transformer runs

    def forward(self, tokens: Tensor, lengths: Tensor) -> Embedded:
        texts = [ids[:n] for ids, n in zip(tokens.cpu(), lengths.tolist(), strict=True)]
        states = (
            self._compute(texts, tokens.device)
            if self.store is None
            else self._recall(self.store, texts, tokens.device)
        )
        padded = pad_sequence(states, batch_first=True).to(tokens.device, torch.float32)
        return Embedded(
            torch.nn.functional.pad(padded, (0, 0, 0, tokens.shape[1] - padded.shape[1]))
        )

    def _recall(self, store: Store, texts: list[Tensor], device: torch.device) -> list[Tensor]:
        keys = [ids.numpy().tobytes() for ids in texts]
        found = {key: store[key] for key in keys if key in store}
        missing = {  # not stored, or stored incompletely
            key: ids
            for key, ids in zip(keys, texts, strict=True)
            if len(found.get(key, b"")) != len(ids) * self.output_size * torch.float16.itemsize
        }
        if missing:
            for key, states in zip(
                missing, self._compute(list(missing.values()), device), strict=True
            ):
                store[key] = found[key] = states.half().cpu().numpy().tobytes()
        flat = [torch.frombuffer(bytearray(found[key]), dtype=torch.float16) for key in keys]
        return [states.view(-1, self.output_size) for states in flat]

    @torch.no_grad()
    def _compute(self, texts: list[Tensor], device: torch.device) -> list[Tensor]:
        """A text longer than the transformer's limit is read in consecutive windows."""
        model, tokenizer = _transformer(self.name, self.revision, device, self.precision)
        first, last = torch.tensor(tokenizer("")["input_ids"]).tensor_split([1])  # [CLS], [SEP]
        limit = min(512, model.config.max_position_embeddings) - 4
        windows = [torch.cat([first, part, last]) for ids in texts for part in ids.split(limit)]
        step = max(1, _TOKENS_PER_PASS // max(map(len, windows)))
        states = []
        for start in range(0, len(windows), step):
            group = windows[start : start + step]
            ids = pad_sequence(group, batch_first=True, padding_value=-1).to(device)
            ids = ids.where(ids < len(tokenizer), tokenizer.unk_token_id)  # tokens that we added
            with torch.autocast(device.type, enabled=False):
                hidden = model(
                    ids.where(ids >= 0, tokenizer.pad_token_id), attention_mask=ids >= 0
                )[0]
            states += [
                h[len(first) : len(w) - len(last)] for h, w in zip(hidden, group, strict=True)
            ]
        normalised = torch.nn.functional.layer_norm(torch.cat(states).float(), [self.output_size])
        return list(normalised.split([len(ids) for ids in texts]))
