"""All use of torchtext, which is imported only with this module. Version 0.6.0 is assumed."""

from dataclasses import dataclass

from tokenizers import Regex, normalizers, pre_tokenizers
from torchtext.data.utils import _patterns_dict

from lightning_attnsent.text.vocabulary import Words


@dataclass
class BasicEnglish(Words):
    """torchtext's `basic_english`. Its rules go into the checkpoint, so only training needs it."""

    def rules(self) -> tuple[normalizers.Normalizer, pre_tokenizers.PreTokenizer]:
        steps = [normalizers.Replace(Regex(old.pattern), new) for old, new in _patterns_dict]
        return normalizers.Sequence(
            [normalizers.Lowercase(), *steps]
        ), pre_tokenizers.WhitespaceSplit()
