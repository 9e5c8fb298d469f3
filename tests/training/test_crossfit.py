from dataclasses import dataclass
from math import log

import pytest
import torch

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.data.sources import Corpus, InMemory, Source
from lightning_attnsent.nn import NgramEvidence
from lightning_attnsent.nn.evidence import log_ratios
from lightning_attnsent.training.crossfit import HeldOutEvidence


@dataclass
class Films(Source):
    """Four reviews of each film, which agree. Each names its film and gives a verdict."""

    def load(self):
        films = [i // 4 for i in range(400)]
        texts = [f"film{film} verdict{film % 2} n{i}" for i, film in enumerate(films)]
        return Corpus(Labelled(texts, [str(f % 2) for f in films]), subjects=[*map(str, films)])


def test_training_sees_no_evidence_from_reviews_of_the_same_film():
    data = SentimentData(Films())
    data.setup()
    evidence = NgramEvidence(2, order=1, buckets=100_003)
    held_out = HeldOutEvidence(evidence, data)
    batch = next(iter(data.train_dataloader()))
    sign = 2 * batch.targets - 1

    assert (evidence(batch.tokens)[..., 0].T * sign > 0).all()
    film, verdict, own = held_out(batch)[..., 0].T
    assert not film.any() and not own.any() and (verdict * sign > 1).all()
    assert not set(data.splits.val // 4) & set(data.splits.train // 4)


def test_words_share_the_evidence_of_their_spelling_and_8_bits_keep_it():
    texts = [f"{stem}{n}" for n in range(200) for stem in ("awful", "superb")]
    data = SentimentData(InMemory(texts, ["bad", "good"] * 200))
    data.setup()
    exact, small = (NgramEvidence(2, 1, 100_003, data.tokenizer.size, int8) for int8 in (0, 1))
    held_out, _ = HeldOutEvidence(exact, data), HeldOutEvidence(small, data)
    batch = next(iter(data.train_dataloader()))

    word, spelling = held_out(batch)[:, 0].T  # each word stands in one text only
    assert not word.any() and (spelling * (2 * batch.targets - 1) > 1).all()
    torch.testing.assert_close(small(batch.tokens), exact(batch.tokens), atol=1 / 32, rtol=0)


def test_evidence_is_the_smoothed_log_count_ratio_with_classes_made_equally_large():
    ratios = log_ratios(torch.tensor([[1, 2], [0, 0]]), totals=torch.tensor([10.0, 30.0]))
    assert ratios[:, 0].tolist() == pytest.approx([log((2 * 2 / 3 + 1) / (1 * 2 + 1)) / 2, 0])
