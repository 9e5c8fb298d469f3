"""Linear baselines, from raw text to test accuracy: linear.py METHOD TRAIN TEST

Each part is a CSV file, or one of IMDB's folders.
"""

import csv
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def read(path: str) -> tuple[list[str], Any]:
    if Path(path).is_dir():
        files = [*Path(path).glob("neg/*.txt"), *Path(path).glob("pos/*.txt")]
        reviews = [file.read_text("utf-8").replace("<br />", " ") for file in files]
        return reviews, np.array([file.parent.name for file in files])
    with Path(path).open(encoding="utf-8", newline="") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return list(texts), np.array(labels)


def scikit_learn(method: str, texts: list[str], labels: Any, test: list[str]) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(
        ngram_range=(1, 2), min_df=2 if len(texts) > 5000 else 1, sublinear_tf=True
    )
    characters = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True
    )
    vectorizer = {
        "tfidf": words,
        "tfidf-characters": make_union(words, characters),
        "naive-bayes-weights": CountVectorizer(ngram_range=(1, 2), binary=True),
    }[method]
    features, unseen = vectorizer.fit_transform(texts), vectorizer.transform(test)
    strength = 10.0
    if method == "naive-bayes-weights":  # Wang and Manning (2012)
        p, q = (
            1 + np.asarray(features[labels == label].sum(axis=0)) for label in np.unique(labels)
        )
        ratio = np.log(p / p.sum()) - np.log(q / q.sum())
        features, unseen, strength = (
            features.multiply(ratio).tocsr(),
            unseen.multiply(ratio).tocsr(),
            1.0,
        )
    return (
        LogisticRegression(alpha=1 / strength, solver="liblinear")
        .fit(features, labels)
        .predict(unseen)
    )


def fast_text(texts: list[str], labels: Any, test: list[str]) -> Any:
    import fasttext

    def spaced(text: str) -> str:
        return " ".join(re.findall(r"\w+|\S", text.lower()))

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        for row in np.random.default_rng(0).permutation(len(texts)):
            print(f"__label__{labels[row]}", spaced(texts[row]), file=file)
        file.flush()
        model = fasttext.train_supervised(
            file.name, dim=10, wordNgrams=2, lr=0.5, epoch=15, thread=2, verbose=0
        )
    return np.array(
        [best[0].removeprefix("__label__") for best in model.predict([*map(spaced, test)])[0]]
    )


if __name__ == "__main__":
    method, train, (test, truth) = sys.argv[1], read(sys.argv[2]), read(sys.argv[3])
    predicted = (
        fast_text(*train, test) if method == "fasttext" else scikit_learn(method, *train, test)
    )
    print((predicted == truth).mean())
