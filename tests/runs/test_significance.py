"""Formulas against independent arithmetic, and error rates against simulated sweeps.

`python tests/sweeps/test_significance.py` prints the rates that docs/comparing.md gives.
"""

import numpy as np
import pytest
from scipy import stats

from lightning_attnsent.runs.significance import Trial, accuracy, against_first, difference, holm

FEATURES = 10
TRAIN, VAL, TEST = 700, 100, 200


def trials(*right, rows=100, fixed=False):
    return {
        seed: Trial("same" if fixed else str(seed), np.arange(rows) < count, fitted_rows=4 * rows)
        for seed, count in enumerate(right)
    }


def test_resampled_splits_get_the_corrected_paired_t_test():
    first, second = np.array([80, 75, 83, 78]), np.array([74, 73, 75, 77])
    t = stats.ttest_rel(first, second).statistic * np.sqrt((1 / 4) / (1 / 4 + 100 / 400))
    assert difference(trials(*first), trials(*second)).p_value == pytest.approx(
        2 * stats.t.sf(t, 3)
    )
    margin = stats.t.ppf(0.975, 3) * np.std(first / 100, ddof=1) * np.sqrt(1 / 4 + 100 / 400)
    assert accuracy(trials(*first)).margin == pytest.approx(margin)


def test_a_fixed_test_set_adds_the_variance_of_rows_to_that_of_seeds():
    estimate = difference(trials(90, 80, fixed=True), trials(70, 70, fixed=True))
    rows = np.var([1] * 10 + [0.5] * 10 + [0] * 80) / 100
    assert estimate.mean == pytest.approx(0.15)
    assert estimate.variance == pytest.approx(rows + np.var([0.9, 0.8], ddof=1) / 2)


@pytest.mark.parametrize("fixed", [False, True])
def test_seeds_that_agree_by_chance_prove_nothing(fixed):
    assert difference(trials(81, 81, fixed=fixed), trials(80, 80, fixed=fixed)).p_value > 0.2
    assert difference(trials(80, 80, fixed=fixed), trials(80, 80, fixed=fixed)).p_value == 1


def test_one_seed_or_unshared_splits_are_not_tested():
    assert difference(trials(99, fixed=True), trials(50, 50, fixed=True)) is None
    assert difference(trials(99, 98), trials(50, 51, fixed=True)) is None


def test_holm_steps_down():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []


def simulate(rng, fixed, groups, seeds, jitter=0.05, lead=0.0):
    """Sweep nearest-mean classifiers over a new data set of 1,000 rows. Is a difference claimed?

    Each group sees its own noisy view of the rows, so groups err on different rows, yet are equally
    good unless `lead` strengthens the first one's signal. A seed adds `jitter` to the weights.
    """
    rows = TRAIN + VAL + TEST
    labels = rng.choice([-1.0, 1.0], rows)
    noise = 0.9 * rng.normal(size=(rows, FEATURES)) + 0.44 * rng.normal(
        size=(groups, rows, FEATURES)
    )
    if fixed:  # the claim is then about this training set, which must favour no group
        noise[:, :-TEST] = noise[0, :-TEST]
    signed = 0.3 + noise * labels[:, None]
    signed[0] += lead
    results, validation = [{} for _ in range(groups)], np.zeros(groups)
    for seed in range(seeds):
        order = np.r_[rng.permutation(rows - TEST), -TEST:0] if fixed else rng.permutation(rows)
        weights = np.bincount(order[:TRAIN], minlength=rows) / TRAIN @ signed
        weights += jitter * rng.normal(size=weights.shape)
        correct = (signed @ weights[..., None])[:, order[TRAIN:], 0] > 0
        validation += correct[:, :VAL].mean(1)
        for group, right in zip(results, correct[:, VAL:], strict=True):
            group[seed] = Trial("same" if fixed else str(seed), right, TRAIN + VAL)
    tests = against_first([results[index] for index in np.argsort(-validation)])
    return any(p < 0.05 for _, p in tests.values())


def claims(sweeps, *design):
    rng = np.random.default_rng(0)
    return sum(simulate(rng, *design) for _ in range(sweeps))


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("design", [(2, 3), (2, 3, 0.3), (2, 20), (6, 5)])
def test_false_claims_stay_within_five_percent_and_its_sampling_error(fixed, design):
    assert claims(400, fixed, *design) <= stats.binom.ppf(0.95, 400, 0.05)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_real_difference_is_found(fixed):
    assert claims(100, fixed, 2, 10, 0.05, 0.12) >= 80


if __name__ == "__main__":
    equal = [(2, 2), (2, 5), (2, 20), (2, 100), (6, 10), (20, 5), (2, 2, 0.3), (2, 5, 0.3)]
    unequal = [(2, seeds, 0.05, lead) for lead in (0.06, 0.12) for seeds in (5, 20)]
    print("(groups, seeds, jitter, lead) resampled fixed")
    for design in equal + unequal:
        print(design, *(f"{claims(2000, fixed, *design) / 2000:.1%}" for fixed in (False, True)))
