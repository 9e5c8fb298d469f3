"""Formulas against independent arithmetic, and error rates against simulated sweeps.

`python tests/runs/test_significance.py` prints the rates that docs/comparing.md gives.
"""

import numpy as np
import pytest
from scipy import stats

from lightning_attnsent.runs.significance import Result, against_first, difference, holm, mean_score

FEATURES = 10
ROWS, VAL, TEST, FOLDS = 1000, 100, 200, 10
DESIGNS = ("resampled", "fixed", "folds")


def results(*right, rows=100, fixed=False):
    return {
        (seed, None): Result("same" if fixed else str(seed), np.arange(rows) < count, 4 * rows)
        for seed, count in enumerate(right)
    }


def test_resampled_splits_get_the_corrected_paired_t_test():
    first, second = np.array([80, 75, 83, 78]), np.array([74, 73, 75, 77])
    t = stats.ttest_rel(first, second).statistic * np.sqrt((1 / 4) / (1 / 4 + 100 / 400))
    assert difference(results(*first), results(*second)).p_value == pytest.approx(
        2 * stats.t.sf(t, 3)
    )
    margin = stats.t.ppf(0.975, 3) * np.std(first / 100, ddof=1) * np.sqrt(1 / 4 + 100 / 400)
    assert mean_score(results(*first)).margin == pytest.approx(margin)


def test_a_fixed_test_set_adds_the_variance_of_rows_to_that_of_seeds():
    estimate = difference(results(90, 80, fixed=True), results(70, 70, fixed=True))
    rows = np.var([1] * 10 + [0.5] * 10 + [0] * 80) / 100
    assert estimate.mean == pytest.approx(0.15)
    assert estimate.variance == pytest.approx(rows + np.var([0.9, 0.8], ddof=1) / 2)


@pytest.mark.parametrize("fixed", [False, True])
def test_seeds_that_agree_by_chance_prove_nothing(fixed):
    assert difference(results(81, 81, fixed=fixed), results(80, 80, fixed=fixed)).p_value > 0.2
    assert difference(results(80, 80, fixed=fixed), results(80, 80, fixed=fixed)).p_value == 1


def test_one_seed_or_unshared_splits_are_not_tested():
    assert difference(results(99, fixed=True), results(50, 50, fixed=True)) is None
    assert difference(results(99, 98), results(50, 51, fixed=True)) is None


def test_holm_steps_down():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []


def test_repeated_folds_are_paired_by_seed_and_fold():
    rng = np.random.default_rng(0)
    keys = [(seed, fold) for seed in range(3) for fold in range(5)]
    first, second = ({k: Result(str(k), rng.random(20), 80) for k in keys} for _ in range(2))
    gaps = [first[key].mean - second[key].mean for key in keys]
    t = np.mean(gaps) / np.sqrt((1 / 15 + 1 / 4) * np.var(gaps, ddof=1))
    shuffled = dict(reversed(second.items()))
    assert difference(first, shuffled).p_value == pytest.approx(2 * stats.t.sf(abs(t), 14))


def splits(rng, design):
    """One seed's orders of the rows, each of which ends with its test rows, and their number."""
    if design == "fixed":
        return [np.r_[rng.permutation(ROWS - TEST), -TEST:0]], TEST
    order = rng.permutation(ROWS)
    if design == "resampled":
        return [order], TEST
    size = ROWS // FOLDS
    folds = [np.roll(order, fold * size) for fold in range(FOLDS)]
    return [np.r_[rng.permutation(rows[:-size]), rows[-size:]] for rows in folds], size


def simulate(rng, design, groups, seeds, jitter=0.05, lead=0.0):
    """Sweep nearest-mean classifiers over a new data set of 1,000 rows. Is a difference claimed?

    Each group sees its own noisy view of the rows, so groups err on different rows, yet are equally
    good unless `lead` strengthens the first one's signal. A run adds `jitter` to the weights.
    """
    labels = rng.choice([-1.0, 1.0], ROWS)
    shared = 0.9 * rng.normal(size=(ROWS, FEATURES))
    noise = shared + 0.44 * rng.normal(size=(groups, ROWS, FEATURES))
    if design == "fixed":  # the claim is then about this training set, which must favour no group
        noise[:, :-TEST] = noise[0, :-TEST]
    signed = 0.3 + noise * labels[:, None]
    signed[0] += lead
    found, validation = [{} for _ in range(groups)], np.zeros(groups)
    for seed in range(seeds):
        orders, test = splits(rng, design)
        train = ROWS - VAL - test
        for fold, order in enumerate(orders):
            weights = np.bincount(order[:train], minlength=ROWS) / train @ signed
            weights += jitter * rng.normal(size=weights.shape)
            correct = (signed @ weights[..., None])[:, order[train:], 0] > 0
            validation += correct[:, :VAL].mean(1)
            rows = "same" if design == "fixed" else f"{seed} {fold}"
            for group, right in zip(found, correct[:, VAL:], strict=True):
                group[seed, fold] = Result(rows, right, train + VAL)
    tests = against_first([found[index] for index in np.argsort(-validation)])
    return any(test.p_value < 0.05 for test in tests.values())


def claims(sweeps, *sweep):
    rng = np.random.default_rng(0)
    return sum(simulate(rng, *sweep) for _ in range(sweeps))


@pytest.mark.parametrize(
    "sweep",
    [
        *((d, *size) for d in DESIGNS[:2] for size in [(2, 3), (2, 3, 0.3), (2, 20), (6, 5)]),
        *(("folds", *size) for size in [(2, 1), (2, 1, 0.3), (2, 3)]),
    ],
)
def test_false_claims_stay_within_five_percent_and_its_sampling_error(sweep):
    assert claims(400, *sweep) <= stats.binom.ppf(0.95, 400, 0.05)


@pytest.mark.parametrize(("design", "seeds"), [("resampled", 10), ("fixed", 10), ("folds", 1)])
def test_a_real_difference_is_found(design, seeds):
    assert claims(100, design, 2, seeds, 0.05, 0.12) >= 80


if __name__ == "__main__":
    equal = [(2, 2), (2, 5), (2, 20), (6, 10), (20, 5), (2, 2, 0.3), (2, 5, 0.3)]
    unequal = [(2, seeds, 0.05, lead) for lead in (0.06, 0.12) for seeds in (5, 20)]
    print("(groups, seeds, jitter, lead) resampled fixed")
    for sweep in equal + unequal:
        print(sweep, *(f"{claims(2000, design, *sweep) / 2000:.1%}" for design in DESIGNS[:2]))
    equal = [(2, 1), (2, 3), (2, 10), (6, 1), (2, 1, 0.3)]
    unequal = [(2, 1, 0.05, 0.06), (2, 3, 0.05, 0.06), (2, 1, 0.05, 0.12)]
    print("(groups, seeds, jitter, lead) ten folds")
    for sweep in equal + unequal:
        print(sweep, f"{claims(2000, 'folds', *sweep) / 2000:.1%}")
