"""The phrases that drive each class: typical of its texts, and missed by the model if deleted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.sparse import csr_array
from tokenizers import Regex, pre_tokenizers

from lightning_attnsent.inference.explaining import Weights, log_odds
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.text.chunks import Ints, valid

Words = tuple[str, ...]

_MAX_WORDS, _MIN_TEXTS = 4, 3
_CANDIDATES = 12  # are tried for each phrase that is wanted
_TRIALS = 8  # texts from which a candidate is deleted
_CONTEXT = 120  # characters on each side of a candidate that the model then reads
_MIN_EFFECT = 0.2  # in log-odds
_FREQUENT = 0.08  # of the texts hold a word that several listed phrases may share
_EXAMPLE_CHARACTERS = 80

# Links, handles and markup match whole, so that their parts are not taken for words.
_NOT_WORDS = ("http", "@", "&", "<")
_WORD = r"https?://\S+|@\w+|&#?\w+;|<\w+\s*/?>|\p{Han}|\p{So}|[\w&&\P{Han}]+(?:['’]\w+)*"
_SPLITTER = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)


@dataclass(frozen=True)
class Phrase:
    phrase: str
    texts: int  # that hold it, of any class
    effect: float  # the mean log-odds that the class loses when the phrase is deleted
    example: str


def _runs(text: str) -> Iterator[tuple[Words, int, int, bool]]:
    """Every run of a few words within a clause: its words, start, end, and if the clause ends."""
    found = _SPLITTER.pre_tokenize_str(valid(text))
    spans = [span for word, span in found if not word.startswith(_NOT_WORDS)]
    words = tuple(text[start:end].lower().replace("’", "'") for start, end in spans)
    clause_start = 0
    for last, (_, end) in enumerate(spans):
        closes = last + 1 == len(spans) or bool(text[end : spans[last + 1][0]].strip())
        for first in range(max(clause_start, last + 1 - _MAX_WORDS), last + 1):
            yield words[first : last + 1], spans[first][0], end, closes
        clause_start = last + 1 if closes else clause_start


def _whole_phrases(texts: list[str]) -> tuple[list[Words], csr_array, set[str]]:
    """The runs that can stand alone, which texts hold them (texts, phrases), and frequent words.

    This needs no list of stop words. "Lost my" is not whole as it hardly ever ends a clause, and
    "hold" is not where it mostly comes as "on hold".
    """
    holding: Counter[Words] = Counter()
    closing: Counter[Words] = Counter()
    for text in texts:
        runs = list(_runs(text))
        holding.update({words for words, *_ in runs})
        closing.update({words for words, *_, closes in runs if closes})
    usual = closing.total() / max(holding.total(), 1)
    whole = [w for w, n in holding.items() if n >= _MIN_TEXTS and closing[w] >= 0.4 * usual * n]
    parts = {p for w in whole for p in (w[1:], w[:-1]) if holding[w] > 0.6 * holding[p]}
    column = {words: i for i, words in enumerate(sorted(set(whole) - parts))}
    held = [sorted({column[w] for w, *_ in _runs(text) if w in column}) for text in texts]
    columns = np.array([i for row in held for i in row], int)
    cells = np.ones(len(columns)), columns, np.cumsum([0, *map(len, held)])
    frequent = {w[0] for w, n in holding.items() if len(w) == 1 and n > _FREQUENT * len(texts)}
    return list(column), csr_array(cells, shape=(len(texts), len(column))), frequent


class PhraseFinder:
    """Searches a sample of texts, each of which stands for `stands_for` texts of the file."""

    def __init__(self, predictor: Predictor, texts: list[str], stands_for: Weights) -> None:
        self.predictor, self.texts, self.stands_for = predictor, texts, stands_for
        self.predicted = predictor.decide(predictor.probabilities(texts))
        self.phrases, self.holds, self.frequent_words = _whole_phrases(texts)
        self._holders = self.holds.tocsc()
        self._effect = cache(self._measure_effect)

    def driving(self, rows: Ints, target: int, count: int) -> list[Phrase]:
        """Up to `count` phrases that drive the sample's `rows` to a class, the strongest first."""
        members = rows[self.predicted[rows] == target]
        in_rows, in_class = (self.stands_for[r] @ self.holds[r] for r in (rows, members))
        # A phrase is typical if more of its texts are in the class than chance explains. The cap
        # serves a file that holds one class alone.
        usual = min(np.average(self.predicted == target, weights=self.stands_for), 0.8)
        excess, by_chance = in_class - usual * in_rows, 1.6 * np.sqrt(usual * (1 - usual) * in_rows)
        seen = self.holds[members].sum(axis=0) >= _MIN_TEXTS
        # Purity and frequency both count, and a single word says less than several.
        promise = {
            i: excess[i] / in_rows[i] ** 0.3 * (0.6 if len(self.phrases[i]) == 1 else 1)
            for i in np.flatnonzero(seen & (excess > by_chance)).tolist()
        }
        strength = {
            i: promise[i] * self._effect(i, target)
            for i in sorted(promise, key=lambda i: -promise[i])[: _CANDIDATES * count]
            if self._effect(i, target) >= _MIN_EFFECT
        }
        found: list[Phrase] = []
        used: set[str] = set()  # so that "worst airline" does not follow "the worst"
        for i in sorted(strength, key=lambda i: -strength[i]):
            words = set(self.phrases[i])
            if len(found) < count and not used & (words - self.frequent_words or words):
                used |= words
                texts = [self.texts[row] for row in np.intersect1d(self._rows_with(i), members)]
                example = min(texts, key=lambda text: abs(len(text) - _EXAMPLE_CHARACTERS))
                typed = " ".join(example[slice(*self._place(i, example))].lower().split())
                effect = round(self._effect(i, target), 2)
                found.append(Phrase(typed, round(in_rows[i]), effect, example))
        return found

    def _rows_with(self, phrase: int) -> Ints:
        return self._holders.indices[slice(*self._holders.indptr[phrase : phrase + 2])]

    def _place(self, phrase: int, text: str) -> tuple[int, int]:
        return next(run[1:3] for run in _runs(text) if run[0] == self.phrases[phrase])

    def _measure_effect(self, phrase: int, target: int) -> float:
        variants = []
        for row in self._rows_with(phrase)[:_TRIALS]:
            text = self.texts[row]
            start, end = self._place(phrase, text)
            before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
            variants += [before + text[start:end] + after, before + after]
        probabilities = torch.from_numpy(self.predictor.probabilities(variants))
        odds = log_odds(probabilities, torch.full((len(variants),), target))
        return (odds[::2] - odds[1::2]).mean().item()
