"""Whether an explanation names the words that the model relies on (DeYoung et al., 2020)."""

from collections.abc import Sequence

import numpy as np

from lightning_attnsent.inference.explaining import Weights, word_weights
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.results import Method
from lightning_attnsent.inference.running import probabilities_of
from lightning_attnsent.text.tokens import Tokens

TOP_SHARE = 0.2


def faithfulness(
    predictor: Predictor, texts: Sequence[str], method: Method = Method.DELETION
) -> dict[str, float]:
    """The mean probability that the predicted class loses when the top fifth of the words is
    deleted (comprehensiveness: more is better) or alone is kept (sufficiency: less is better),
    and the same for as many random words."""
    network, unknown = predictor.network, predictor.tokenizer.unknown
    segmented = [predictor.tokenizer.segment(text) for text in texts]
    whole = probabilities_of(network, Tokens.join([text.ids for text in segmented], unknown))
    predicted = predictor.decide(whole)

    def loss(weights: list[Weights], keep_top: bool) -> float:
        variants = []
        for text, by_word in zip(segmented, weights, strict=True):
            top = np.argsort(-by_word, kind="stable")[: max(1, round(TOP_SHARE * len(by_word)))]
            variants.append(text.ids[np.isin(text.words, top) == keep_top])
        changed = probabilities_of(network, Tokens.join(variants, unknown))
        return float((whole - changed)[np.arange(len(whole)), predicted].mean())

    ranked = word_weights(network, method, segmented, predicted, unknown)
    rng = np.random.default_rng(0)
    random: list[Weights] = [rng.random(len(weights)) for weights in ranked]
    return {
        "comprehensiveness": loss(ranked, keep_top=False),
        "comprehensiveness_random": loss(random, keep_top=False),
        "sufficiency": loss(ranked, keep_top=True),
        "sufficiency_random": loss(random, keep_top=True),
        "rows": len(texts),
    }
