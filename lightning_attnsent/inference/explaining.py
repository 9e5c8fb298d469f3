"""Ways to weigh a text's words. Signed weights are in the log-odds of the explained class."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import batched

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_attnsent.inference.results import Method
from lightning_attnsent.inference.running import batches, logits_of
from lightning_attnsent.nn import Classifier, Embedded
from lightning_attnsent.nn.encoders import RecurrentEncoder
from lightning_attnsent.text.chunks import Ints
from lightning_attnsent.text.tokens import Segmented, Tokens

Weights = npt.NDArray[np.floating]
ByToken = Callable[[Classifier, Tensor, Tensor, Tensor], Tensor]

_DELETION_TOKENS = 6400  # read for each text by the default method: 80 copies of 80 tokens
_GRADIENT_TOKENS = 16_384  # in one backward pass


def log_odds(probabilities: Tensor, targets: Tensor) -> Tensor:
    """Of each row's target against all other classes. (rows, classes), (rows) -> (rows)."""
    own = F.one_hot(targets, probabilities.shape[1])
    probabilities = probabilities + 1e-30
    return (probabilities * own).sum(dim=1).log() - (probabilities * (1 - own)).sum(dim=1).log()


def _attention(network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    return network(tokens, lengths).weights


def _contributions(network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    """Each token's share of the target's logit, less its mean share of the other logits."""
    shares = network.contributions(network(tokens, lengths), lengths) / network.temperature
    own = shares.take_along_dim(targets[:, None, None], dim=2)[..., 0]
    return own - (shares.sum(dim=2) - own) / (network.classes - 1)


def _vectors_times_gradients(
    network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor, steps: int, start: float
) -> Tensor:
    """(batch, time, channels). The gradients are averaged, by Gauss-Legendre quadrature, while all
    vectors grow from `start` times their size to their full size."""
    vectors = network.embed(tokens, lengths).dense()
    nodes, shares = map(vectors.new_tensor, np.polynomial.legendre.leggauss(steps))  # on [-1, 1]
    scales = start + (1 - start) * (nodes + 1) / 2
    mean = torch.zeros_like(vectors)
    # cuDNN refuses a backward pass in eval mode.
    without_cudnn = torch.backends.cudnn.flags(enabled=False) if tokens.is_cuda else nullcontext()
    with torch.enable_grad(), without_cudnn:
        for some in torch.arange(steps).split(max(1, _GRADIENT_TOKENS // tokens.numel())):
            scaled = (scales[some, None, None, None] * vectors).requires_grad_()
            output = network.classify(Embedded(scaled.flatten(0, 1)), lengths.repeat(len(some)))
            odds = log_odds(network.probabilities(output.logits), targets.repeat(len(some)))
            (gradients,) = torch.autograd.grad(odds.sum(), scaled)
            mean += torch.tensordot(shares[some] / 2, gradients, dims=1)
    return vectors * mean


def _integrated_gradients(
    network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor
) -> Tensor:
    """From zero vectors (Sundararajan, Taly and Yan, 2017)."""
    return _vectors_times_gradients(network, tokens, lengths, targets, steps=32, start=0).sum(dim=2)


def _estimated_deletion(
    network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor
) -> Tensor:
    # Gradients near the real text agree better with deletion than those near zero vectors.
    effects = _vectors_times_gradients(network, tokens, lengths, targets, steps=4, start=0.5)
    weights = effects.sum(dim=2)
    if network.evidence:
        # An n-gram's evidence stands at its last token, but is lost with any of its tokens.
        order, first = network.evidence.order, network.embedding.output_size
        by_order = effects[..., first:].unflatten(2, (-1, network.classes - 1)).sum(dim=3)
        for back in range(1, order):
            weights[:, :-back] += by_order[:, back:, back:order].sum(dim=2)
    return weights


_BY_TOKEN: dict[Method, ByToken] = {
    Method.ATTENTION: _attention,
    Method.CONTRIBUTIONS: _contributions,
    Method.INTEGRATED_GRADIENTS: _integrated_gradients,
}


def _summed_by_word(
    network: Classifier, weigh: ByToken, texts: list[Segmented], targets: Ints, unknown: int
) -> list[Weights]:
    found: dict[int, Weights] = {}
    joined = Tokens.join([text.ids for text in texts], unknown)
    for rows, tokens, lengths in batches(network, joined):
        weights = weigh(network, tokens, lengths, torch.from_numpy(targets[rows]).to(tokens.device))
        for row, by_token in zip(rows.tolist(), weights.float().cpu().numpy(), strict=True):
            words = texts[row].words
            found[row] = np.bincount(words, by_token[: len(words)]).astype(float)
    return [found[row] for row in range(len(texts))]


def _lost_without(
    network: Classifier, texts: list[Segmented], words: Sequence[Ints], targets: Ints, unknown: int
) -> list[Weights]:
    """For each text, what its log-odds lose when each of its `words` in turn is deleted."""
    variants = (
        text.ids[text.words != word]
        for text, deleted in zip(texts, words, strict=True)
        for word in [-1, *deleted]  # the whole text comes first
    )
    logits = [logits_of(network, Tokens.join(block, unknown)) for block in batched(variants, 2048)]
    sizes = [1 + len(deleted) for deleted in words]
    probabilities = network.probabilities(torch.cat(logits)).cpu()
    odds = log_odds(probabilities, torch.from_numpy(targets.repeat(sizes)))
    return [(whole_first[0] - whole_first[1:]).numpy() for whole_first in odds.split(sizes)]


def _deletion(
    network: Classifier, texts: list[Segmented], targets: Ints, unknown: int
) -> list[Weights]:
    """Leave-one-out at a bounded cost. In a text that is too long to delete every word, gradients
    estimate each deletion, and only the words with the largest estimates are really deleted."""
    weights: list[Weights] = [np.zeros(text.words[-1] + 1) for text in texts]
    affordable = [_DELETION_TOKENS // len(text.ids) for text in texts]
    long = [row for row in range(len(texts)) if len(weights[row]) > affordable[row]]
    estimates = _summed_by_word(
        network, _estimated_deletion, [texts[row] for row in long], targets[long], unknown
    )
    for row, estimated in zip(long, estimates, strict=True):
        weights[row] = estimated
    largest = [np.argsort(-abs(w))[:count] for w, count in zip(weights, affordable, strict=True)]
    for row, lost in enumerate(_lost_without(network, texts, largest, targets, unknown)):
        weights[row][largest[row]] = lost
    return weights


@torch.inference_mode(False)  # the caller's would forbid gradients
@torch.no_grad()
def word_weights(
    network: Classifier, method: Method, texts: list[Segmented], targets: Ints, unknown: int
) -> list[Weights]:
    """For each text, a weight for each word, however many pieces the word has."""
    if not texts:
        return []
    if method is Method.DELETION:
        return _deletion(network, texts, targets, unknown)
    has_shares = network.attends or isinstance(network.encoder, RecurrentEncoder)
    if method is Method.LEAVE_ONE_OUT or (method is Method.CONTRIBUTIONS and not has_shares):
        every_word = [np.arange(text.words[-1] + 1) for text in texts]
        return _lost_without(network, texts, every_word, targets, unknown)
    return _summed_by_word(network, _BY_TOKEN[method], texts, targets, unknown)
