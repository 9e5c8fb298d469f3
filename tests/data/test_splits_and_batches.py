import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_attnsent import UserError
from lightning_attnsent.data.batching import LengthSampler
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.data.sources import Corpus, OwnFiles
from lightning_attnsent.data.splits import Splitter


def splitter(**settings):
    return Splitter(**{"test_fraction": 0.2, "val_fraction": 0.1} | settings)


def corpus(rows=200, distinct=200):
    return Labelled(
        [f"word{i % distinct}" for i in range(rows)], ["ab"[i % 4 == 0] for i in range(rows)]
    )


@given(seed=st.integers(0, 99))
def test_splits_are_seeded_stratified_and_whole(seed):
    splits, again, other = (splitter()(Corpus(corpus()), s) for s in (seed, seed, seed + 1))
    assert np.bincount(splits.targets[splits.test]).tolist() == [30, 10]
    assert np.bincount(splits.targets[splits.val]).tolist() == [12, 4]
    assert sorted([*splits.train, *splits.val, *splits.test]) == list(range(200))
    assert splits.test.tolist() == again.test.tolist() != other.test.tolist()


@given(seed=st.integers(0, 99))
def test_copies_of_a_text_stay_together(seed):
    rows = corpus(distinct=88)
    rows.texts[100:] = [f" {text.upper()}" for text in rows.texts[100:]]
    splits = splitter()(Corpus(rows), seed)
    parts = [{i % 88 for i in part} for part in (splits.train, splits.val, splits.test)]
    assert sum(map(len, parts)) == 88 and splits.duplicates == 112 and splits.overlap == 0


def test_a_supplied_test_part_is_kept_and_its_overlap_counted():
    splits = splitter()(Corpus(corpus(), Labelled(["word3", "new"], ["A", "b"])), 0)
    assert splits.test.tolist() == [200, 201] and splits.overlap == 1
    assert splits.targets[splits.test].tolist() == [0, 1]


def test_a_supplied_validation_part_is_kept_and_its_overlap_reported():
    val = Labelled(["word3", "new"], ["a", "b"], rows=[4, 9])
    splits = splitter()(Corpus(corpus(), Labelled(["new"], ["b"]), val=val), 0)
    assert (len(splits.train), splits.source_rows[splits.val].tolist()) == (200, [4, 9])
    assert splits.overlap == 1 and "training part: 1." in splits.notes[0]


@given(seed=st.integers(0, 99), folds=st.integers(2, 6))
def test_folds_test_each_row_once_are_stratified_and_keep_copies_together(seed, folds):
    data = Corpus(corpus(distinct=160), Labelled(["official"], ["a"]))
    found = [splitter(folds=folds, fold=fold)(data, seed) for fold in range(folds)]
    assert sorted(row for splits in found for row in splits.test) == list(range(200))
    counts = np.array([np.bincount(splits.targets[splits.test]) for splits in found])
    assert np.ptp(counts, axis=0).max() <= 2
    for splits in found:
        assert sorted([*splits.train, *splits.val, *splits.test]) == list(range(200))
        assert splits.overlap == 0 and "not used" in splits.notes[0]


@pytest.mark.parametrize(("folds", "fold"), [(5, None), (None, 0), (5, 5)])
def test_folds_need_a_fold_among_them(folds, fold):
    with pytest.raises(UserError, match="range"):
        splitter(folds=folds, fold=fold)


def test_a_final_model_has_validation_rows_but_no_test_rows():
    splits = splitter(test_fraction=0)(Corpus(corpus()), 0)
    assert (len(splits.train), len(splits.val), len(splits.test)) == (180, 20, 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (Corpus(Labelled(["x", "y"], ["a", "a"])), "two classes"),
        (Corpus(Labelled(["x", "y"], ["a", "b"])), "Too few"),
        (Corpus(corpus(), Labelled(["x"], ["c"])), "'c'"),
    ],
)
def test_unusable_labels_are_refused(rows, message):
    with pytest.raises(UserError, match=message):
        splitter()(rows, 0)


def test_the_vocabulary_holds_training_words_only_and_the_cache_follows_the_content(tmp_path):
    for stem in ("old", "new"):
        lines = [f"the {stem}{i},{i % 2}" for i in range(100)]
        (tmp_path / "rows.csv").write_text("\n".join(["text,label", *lines]))
        data = SentimentData(OwnFiles(tmp_path / "rows.csv"))
        data.setup()
        known = {i for i in range(100) if data.tokenizer.backend.token_to_id(f"{stem}{i}")}
        assert known == set(data.splits.train)
        assert data.tokens.ids.dtype == np.uint16


@given(rows=st.integers(1, 150), size=st.integers(1, 20), ranks=st.integers(1, 4))
def test_ranks_take_equally_many_steps_and_cover_every_row(rows, size, ranks):
    lengths = np.random.default_rng(rows).integers(1, 300, rows)
    shares = [
        list(LengthSampler(np.arange(rows), lengths, size, 0, rank, ranks)) for rank in range(ranks)
    ]
    assert len({len(share) for share in shares}) == 1
    assert all(1 <= len(batch) <= size for share in shares for batch in share)
    assert {row for share in shares for batch in share for row in batch} == set(range(rows))


def test_batches_hold_little_padding_and_change_each_epoch():
    lengths = np.random.default_rng(0).integers(10, 500, 5000)
    sampler = LengthSampler(np.arange(5000), lengths, 32, seed=0)
    first = list(sampler)
    sampler.set_epoch(1)
    assert sum(len(batch) * lengths[batch].max() for batch in first) < 1.05 * lengths.sum()
    assert not {frozenset(batch) for batch in first} & {frozenset(batch) for batch in sampler}
