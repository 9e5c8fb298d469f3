"""Other libraries' text classifiers, for suite.py.

Each takes the training and the validation rows. Those with settings tune them on the validation
rows, and then train on both parts.
"""

import pickle
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

_HAN = "\u4e00-\u9fff"
_MPNET = "sentence-transformers/all-mpnet-base-v2"


class Rows(NamedTuple):
    texts: list[str]
    targets: list[int]


class Trained(NamedTuple):
    predict: Callable[[list[str]], Sequence[int]]
    size: int  # bytes on disk


def _tuned_regression(features: Any, train: Rows, val: Rows, strengths: list[float]) -> Any:
    """`features` has the training rows first."""
    rows, model, scores = len(train.texts), LogisticRegression(max_iter=300, warm_start=True), {}
    for strength in strengths:
        model.set_params(alpha=1 / strength).fit(features[:rows], train.targets)
        scores[strength] = model.score(features[rows:], val.targets)
    best = max(strengths, key=lambda strength: scores[strength])
    return model.set_params(alpha=1 / best, warm_start=False).fit(
        features, train.targets + val.targets
    )


def tfidf(train: Rows, val: Rows) -> Trained:
    """Word 1-2 grams and character 2-5 grams (1-5 for Chinese) under logistic regression."""
    shortest = 1 if re.search(f"[{_HAN}]", "".join(train.texts[:10])) else 2
    vectorizer = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(shortest, 5), sublinear_tf=True, min_df=2),
    )
    features = vectorizer.fit_transform(train.texts + val.texts).tocsr()
    model = make_pipeline(vectorizer, _tuned_regression(features, train, val, [1, 3, 10, 30]))
    return Trained(model.predict, len(pickle.dumps(model)))


def fast_text(train: Rows, val: Rows) -> Trained:
    """Word bigrams, with the number of epochs and the use of character n-grams tuned."""
    import fasttext

    def spaced(text: str) -> str:
        return " ".join(re.findall(rf"[^\W{_HAN}]+|\S", text.lower()))

    def fitted(rows: Rows, epochs: int, characters: int) -> Trained:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            for row in np.random.default_rng(0).permutation(len(rows.texts)):
                print(f"__label__{rows.targets[row]}", spaced(rows.texts[row]), file=file)
            file.flush()
            fixed = {"dim": 10, "wordNgrams": 2, "lr": 0.5, "bucket": 500_000, "minn": 3}
            model = fasttext.train_supervised(  # fewer threads leave some weights uninitialised
                file.name, epoch=epochs, maxn=characters, thread=10, verbose=0, **fixed
            )
            model.save_model(file.name)
            size = Path(file.name).stat().st_size

        def predict(texts: list[str]) -> list[int]:
            best = model.predict([*map(spaced, texts)])[0]
            return [int(label.removeprefix("__label__")) for (label,) in best]

        return Trained(predict, size)

    def correct(settings: tuple[int, int]) -> int:
        return int(np.equal(fitted(train, *settings).predict(val.texts), val.targets).sum())

    both = Rows(train.texts + val.texts, train.targets + val.targets)
    return fitted(both, *max(product([5, 20], [0, 5]), key=correct))


@cache
def static_model(name: str) -> Any:
    """A model2vec model by its name, or "distil:NAME" for one distilled from that transformer."""
    from model2vec import StaticModel
    from model2vec.distill import distill

    if name.startswith("distil:"):
        return distill(name.removeprefix("distil:"), device="cpu")
    return StaticModel.from_pretrained(name)


def model2vec(train: Rows, val: Rows, name: str) -> Trained:
    """model2vec's own classifier with its default settings. It stops on the validation rows."""
    from model2vec.train import StaticModelForClassification

    classifier = StaticModelForClassification.from_static_model(model=static_model(name))
    classifier.fit(*train, X_val=val.texts, y_val=val.targets, device="cpu")
    pipeline = classifier.to_pipeline()
    with tempfile.TemporaryDirectory() as folder:
        pipeline.save_pretrained(folder)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    return Trained(pipeline.predict, size)


def mpnet(train: Rows, val: Rows) -> Trained:
    """The sentence vectors of a frozen all-mpnet-base-v2 under logistic regression."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(_MPNET)
    model = AutoModel.from_pretrained(_MPNET)
    size = 4 * model.num_parameters()
    if torch.cpu.get_capabilities().get("avx512_bf16"):  # about three times as fast
        model.bfloat16()

    @torch.inference_mode()
    def encode(texts: list[str]) -> Any:
        order = np.argsort([len(ids) for ids in tokenizer(texts, truncation=True)["input_ids"]])
        vectors = torch.zeros(len(texts), model.config.hidden_size)
        for rows in np.array_split(order, 1 + len(texts) // 64):
            batch = [texts[row] for row in rows]
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            states = model(**inputs)[0].float() * inputs["attention_mask"][..., None]
            vectors[rows] = torch.nn.functional.normalize(states.sum(dim=1))
        return vectors.numpy()

    head = _tuned_regression(encode(train.texts + val.texts), train, val, [1, 3, 10, 30, 100])
    return Trained(lambda texts: head.predict(encode(texts)), size)
