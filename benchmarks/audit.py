"""How many flipped labels does `attnsent audit` put at the top, and how many does TF-IDF?

    python benchmarks/audit.py SUITE [--sets cr airline] [--seeds 0 1 2]

SUITE holds NAME_train.csv.gz for each set. 5% of its labels are changed to another class at random.
Each method ranks the rows by the probability of their label, and the top 5% are counted.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import print_table
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_union

from lightning_attnsent.data.labelled import read_labelled
from lightning_attnsent.data.splits import Rows
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.tables.writers import read_back, write_table
from lightning_attnsent.training.audit import audit_file

SETS = ["sst2", "sst5", "cr", "airline", "emotion", "waimai", "french"]


def flip(targets: Rows, seed: int) -> tuple[Rows, Rows]:
    """The labels with 5% of them changed, and those rows."""
    rng, classes, noisy = np.random.default_rng(seed), targets.max() + 1, targets.copy()
    flipped = rng.permutation(len(targets))[: round(0.05 * len(targets))]
    noisy[flipped] = (noisy[flipped] + rng.integers(1, classes, len(flipped))) % classes
    return noisy, flipped


def tfidf_ranking(texts: list[str], targets: Rows, chinese: bool) -> Rows:
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(
            analyzer="char_wb", ngram_range=(1 if chinese else 2, 5), sublinear_tf=True
        ),
    ).fit_transform(texts)
    probabilities = cross_val_predict(
        LogisticRegression(alpha=1 / 3, solver="newton-cg"),
        features,
        targets,
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
        method="predict_proba",
    )
    return np.argsort(probabilities[np.arange(len(targets)), targets])


def audit_ranking(texts: list[str], targets: Rows) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.csv"), Path(folder, "out.csv")
        write_table(source, {"text": texts, "label": targets.tolist()})
        audit_file(compose_settings(["experiment=audit"]), source, output)
        return np.array(read_back(output, "row")[0], dtype=int) - 1


def results(suite: Path, sets: list[str], seeds: list[int]) -> Iterator[dict[str, str]]:
    def row(name: str, counts: Rows, seconds: str) -> dict[str, str]:
        cells = dict(zip(("Flipped", "TF-IDF", "Audit"), map("{:,}".format, counts), strict=True))
        gain = f"{counts[2] / counts[1] - 1:+.1%}"
        return {"Set": name, **cells, "Gain": gain, "CPU seconds of one audit": seconds}

    total = np.zeros(3, dtype=int)
    for name in sets:
        data = read_labelled(suite / f"{name}_train.csv.gz")
        counts, seconds = np.zeros(3, dtype=int), 0.0
        for seed in seeds:
            targets, flipped = flip(np.unique(data.labels, return_inverse=True)[1], seed)
            rankings = [tfidf_ranking(data.texts, targets, name == "waimai")]
            start = time.process_time()
            rankings.append(audit_ranking(data.texts, targets))
            seconds = max(seconds, time.process_time() - start)
            counts += [len(flipped), *(np.isin(r[: len(flipped)], flipped).sum() for r in rankings)]
        total += counts
        yield row(name, counts, f"{seconds:.0f}")
    yield row("All", total, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    print_table(results(**vars(parser.parse_args())))
