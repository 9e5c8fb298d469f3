"""The character n-grams of a tokenizer's tokens, by which related words share evidence."""

from typing import Any

import numpy as np
import numpy.typing as npt

from lightning_attnsent.text.tokens import Tokenizer


def character_ngrams(tokenizer: Tokenizer, seen: npt.NDArray[np.bool_]) -> Any:
    """A sparse matrix (vocabulary, n-grams) of the character 3- to 5-grams that the `seen` tokens
    have. A token with n n-grams has 1 / √n at each of them."""
    from sklearn.feature_extraction.text import HashingVectorizer

    words = [word.lstrip("#▁Ġ") for word in tokenizer.words]  # without the marks of word pieces
    words[tokenizer.unknown] = ""
    alphabet = {letter for i in np.flatnonzero(seen) for letter in words[i]}
    vectorizer = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), binary=True, n_features=2**24, dtype=np.float32
    )
    # Skipping words in other scripts saves most of the time with a multilingual vocabulary.
    matrix = vectorizer.transform(word if alphabet.issuperset(word) else "" for word in words)
    return matrix[:, np.unique(matrix[seen].indices)]
