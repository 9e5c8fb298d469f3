"""Recipes for tokenizers, and those that take their words from the training texts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated
from zlib import crc32

import numpy as np
from annotated_types import Gt
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from lightning_attnsent.text.chunks import by_size, chunked
from lightning_attnsent.text.cleaning import cleaning_steps
from lightning_attnsent.text.tokens import cut_at_spaces

UNKNOWN = "<unk word>"  # no token holds a space, so no text can spell it
_READ_CHARACTERS = 100_000  # of each text, when words are counted

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}\p{{N}}\p{{M}}&&[^{_UNSPACED}]]"
_TOKEN = "|".join(
    [
        rf"{_LETTER}+?(?=n't(?!{_LETTER}))",  # the verb of wasn't,
        rf"{_LETTER}+(?:'{_LETTER}+)*",  # any other word, n't included
        rf"(?:[:;=]['-]?[()\[\]dp|]|:-?/(?!/)|</?3|\^_?\^|-_-)(?!{_LETTER})",  # an emoticon
        r"\p{Regional_Indicator}{2}",  # a flag
        r"\S[\p{M}\p{Emoji_Modifier}]*(?:\x{200d}\S\p{M}*)*",  # an emoji, a sign, or 好
    ]
)


class TokenizerRecipe:
    """Its `repr` is part of the token cache's key, so it must hold every setting."""

    reason = "the settings name the tokenizer"  # or why `chosen_for` picked this recipe

    def chosen_for(self, texts: Sequence[str]) -> "TokenizerRecipe":
        """The recipe to use for these training texts. Only an automatic one names another."""
        return self

    def fit(self, texts: Iterable[str]) -> Tokenizer:
        """Build the tokenizer, from the training texts if it needs any."""
        raise NotImplementedError


@dataclass
class Stored(TokenizerRecipe):
    """The tokenizer of a checkpoint, as it is."""

    definition: str

    def fit(self, texts: Iterable[str]) -> Tokenizer:
        return Tokenizer.from_str(self.definition)


@dataclass
class Words(TokenizerRecipe):
    """Lower-cased words and signs. Keeps n't, emoticons and emoji; scripts without spaces go by
    character. The vocabulary holds the `max_size` commonest words."""

    max_size: Annotated[int, Gt(1)] = 30_000

    def rules(self) -> tuple[normalizers.Normalizer, pre_tokenizers.PreTokenizer]:
        steps = [
            *cleaning_steps(),
            normalizers.Replace(Regex("[’‘`´]"), "'"),
            normalizers.NFKC(),
            normalizers.Lowercase(),
        ]
        return normalizers.Sequence(steps), pre_tokenizers.Split(
            Regex(_TOKEN), "removed", invert=True
        )

    def fit(self, texts: Iterable[str]) -> Tokenizer:
        tokenizer = Tokenizer(models.WordLevel())
        tokenizer.normalizer, tokenizer.pre_tokenizer = self.rules()
        normalizer, splitter = cut_at_spaces(tokenizer).normalizer, tokenizer.pre_tokenizer
        seen: Counter[str] = Counter()
        for distinct, codes, _ in chunked(text[:_READ_CHARACTERS] for text in texts):
            seen.update(dict(zip(distinct, np.bincount(codes).tolist(), strict=True)))
        by_count = defaultdict(list)  # equally frequent chunks can be split in one call
        for chunk, count in seen.items():
            by_count[count].append(chunk)
        counts: Counter[str] = Counter()
        for count, alike in by_count.items():
            for block in by_size(alike):
                for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(" ".join(block))):
                    counts[word] += count
        # A hash breaks ties. If the rows' order did, then in a file that is sorted by label only
        # the last class would have unknown words, and the model would learn that.
        ranked = sorted(counts, key=lambda word: (-counts[word], crc32(word.encode()), word))
        common = ranked[: self.max_size - 1]
        tokenizer.model = models.WordLevel(
            {w: i for i, w in enumerate([UNKNOWN, *common])}, UNKNOWN
        )
        return tokenizer
