from dataclasses import dataclass

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.data.sources import Corpus, Source
from lightning_attnsent.nn import NgramEvidence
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
