"""All use of torchtext, which is imported only with this module. Version 0.6.0 is assumed."""

import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from tokenizers import Regex, normalizers, pre_tokenizers
from torchtext.data.utils import _patterns_dict
from torchtext.vocab import Vectors

from lightning_attnsent.text.vocabulary import Words


@dataclass
class BasicEnglish(Words):
    """torchtext's `basic_english`. Its rules go into the checkpoint, so only training needs it."""

    def rules(self) -> tuple[normalizers.Normalizer, pre_tokenizers.PreTokenizer]:
        steps = [normalizers.Replace(Regex(old.pattern), new) for old, new in _patterns_dict]
        return normalizers.Sequence(
            [normalizers.Lowercase(), *steps]
        ), pre_tokenizers.WhitespaceSplit()


def read_vectors(path: Path) -> tuple[list[str], torch.Tensor]:
    """The words and vectors of a text file in the format of GloVe, fastText or word2vec."""
    # torchtext switches off TLS verification for the whole process, and its cache goes by file
    # name, so that an edited file would give stale vectors.
    verifying = ssl._create_default_https_context
    try:
        with tempfile.TemporaryDirectory() as scratch:
            vectors = Vectors(str(path), cache=scratch)
    finally:
        ssl._create_default_https_context = verifying
    return vectors.itos, vectors.vectors[: len(vectors.itos)]
