"""Ways to weigh a text's words. Signed weights are in the log-odds of the explained class."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from lightning_attnsent.errors import import_extra
from lightning_attnsent.inference.results import Method
from lightning_attnsent.inference.running import batches, logits_of
from lightning_attnsent.nn import Classifier, Embedded
from lightning_attnsent.nn.encoders import RecurrentEncoder
from lightning_attnsent.text.chunks import Ints, blocks
from lightning_attnsent.text.tokens import Segmented, Tokens

Weights = npt.NDArray[np.floating]
_INTEGRATION_STEPS = 32


def _margin(network: Classifier, logits: Tensor, targets: Tensor) -> Tensor:
    """The target's calibrated logit less the others' mean. `logits` is (batch, ..., classes)."""
    index = targets.view(-1, *[1] * (logits.dim() - 1))
    own = logits.take_along_dim(index, dim=-1)[..., 0]
    return (own - (logits.sum(dim=-1) - own) / (network.classes - 1)) / network.temperature


def _attention(network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    return network(tokens, lengths).weights


def _contributions(network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    return _margin(network, network.contributions(network(tokens, lengths), lengths), targets)


def _integrated_gradients(
    network: Classifier, tokens: Tensor, lengths: Tensor, targets: Tensor
) -> Tensor:
    """Along the line from zero vectors to the text's (Sundararajan, Taly and Yan, 2017)."""

    def margin(vectors: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
        return _margin(network, network.classify(Embedded(vectors), lengths).logits, targets)

    integrate = import_extra("captum.attr", "explain").IntegratedGradients(margin).attribute
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN refuses a backward pass in eval mode
        return integrate(
            network.embed(tokens, lengths).dense(),
            additional_forward_args=(lengths, targets),
            n_steps=_INTEGRATION_STEPS,
            internal_batch_size=max(len(tokens), 16_384 // tokens.shape[1]),
        ).sum(dim=2)


_BY_TOKEN: dict[Method, Callable[[Classifier, Tensor, Tensor, Tensor], Tensor]] = {
    Method.ATTENTION: _attention,
    Method.CONTRIBUTIONS: _contributions,
    Method.INTEGRATED_GRADIENTS: _integrated_gradients,
}


def _leave_one_out(network: Classifier, text: Segmented, target: int, unknown: int) -> Weights:
    """What the margin loses when each word is deleted in turn."""
    variants = (text.ids[text.words != word] for word in range(-1, text.words[-1] + 1))
    logits = torch.cat(
        [logits_of(network, Tokens.join(block, unknown)) for block in blocks(variants, 256)]
    )
    margins = _margin(network, logits, torch.tensor([target], device=logits.device))
    return (margins[0] - margins[1:]).cpu().numpy()


@torch.no_grad()
def word_weights(
    network: Classifier, method: Method, texts: list[Segmented], targets: Ints, unknown: int
) -> list[Weights]:
    """For each text, a weight for each word: the sum over the word's pieces."""
    undivided = not (network.attends or isinstance(network.encoder, RecurrentEncoder))
    if method is Method.LEAVE_ONE_OUT or (method is Method.CONTRIBUTIONS and undivided):
        return [
            _leave_one_out(network, *pair, unknown)
            for pair in zip(texts, targets.tolist(), strict=True)
        ]
    found: dict[int, Any] = {}
    for rows, tokens, lengths in batches(
        network, Tokens.join([text.ids for text in texts], unknown)
    ):
        weights = _BY_TOKEN[method](
            network, tokens, lengths, torch.from_numpy(targets[rows]).to(tokens.device)
        )
        for row, by_token in zip(rows.tolist(), weights.float().cpu().numpy(), strict=True):
            found[row] = np.bincount(texts[row].words, by_token[: len(texts[row].words)])
    return [found[row] for row in range(len(texts))]
