"""Choosing the pretrained model that suits the language of the training texts."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from lightning_attnsent.errors import UserError
from lightning_attnsent.text.pretrained import HubTokenizer, hub_file
from lightning_attnsent.text.vocabulary import TokenizerRecipe, Words

_SAMPLE = 2000  # texts, of which the first 1,000 characters are read
_MOSTLY_ENGLISH = 0.9  # of the texts
_NO_WORDS = re.compile(r"[@#&]\w+|http\S*|<[^<>]*>")  # handles, tags, entities and links


def english_share(texts: Sequence[str], english_words: Container[str]) -> float:
    """The share of texts that have at least half of their letters in English words.

    With BERT's vocabulary it is over 0.97 for English reviews and tweets, and about 0.1 or less
    for French, German and Chinese ones.
    """
    english = []
    for text in texts[:: 1 + len(texts) // _SAMPLE]:
        words = re.findall(r"[^\W\d_]+", _NO_WORDS.sub(" ", text[:1000].lower()))
        known = [word for word in words if word.isascii() and word in english_words]
        english.append(2 * len("".join(known)) >= len("".join(words)))
    return sum(english) / len(english)


@dataclass
class AutoTokenizer(TokenizerRecipe):
    """Stands for the tokenizer of the `english` or the `multilingual` model, or of the model `name`
    if that is set. If the model cannot be had, or with a `max_size`, it stands for `Words`."""

    english: str
    multilingual: str
    name: str | None
    revision: str | None
    max_size: Annotated[int, Gt(1)] | None
    lowercase: bool

    def chosen_for(self, texts: Sequence[str]) -> TokenizerRecipe:
        if self.max_size:
            return Words(self.max_size)
        if self.name:
            return HubTokenizer(self.name, self.revision, self.lowercase)
        name = self.english
        try:
            share = english_share(texts, HubTokenizer(name).original().get_vocab())
            name = self.english if share >= _MOSTLY_ENGLISH else self.multilingual
            for file in ("tokenizer.json", "model.safetensors"):
                hub_file(name, self.revision, file)
            chosen: TokenizerRecipe = HubTokenizer(name, self.revision, self.lowercase)
            chosen.reason = f"{share:.0%} of the training texts look English"
        except UserError:
            if self.revision:  # a run that is to be repeated must not become another
                raise
            chosen = Words()
            chosen.reason = f"{name} is not cached and could not be downloaded"
        return chosen
