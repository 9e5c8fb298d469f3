"""`init=`: starting from the weights of an earlier model."""

import sys
from dataclasses import replace
from fnmatch import fnmatch

import torch
from sklearn.linear_model import LogisticRegression

from lightning_attnsent.checkpoint import Model, ModelCard
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.data.seen import UNKNOWN_TEXTS, Seen
from lightning_attnsent.data.splits import Splits, sample
from lightning_attnsent.nn import Classifier
from lightning_attnsent.tables.columns import label_key
from lightning_attnsent.training.module import SentimentModule, describe_model
from lightning_attnsent.training.settings import Settings

_HEAD_ROWS = 5000  # on which a head for new classes is fitted


def leak_caveats(earlier: ModelCard, splits: Splits) -> list[str]:
    """Sentences that count the held-out rows that the earlier model was trained on."""
    if not earlier.facts.seen:
        return [UNKNOWN_TEXTS.format(model="the earlier model")]
    return [
        f"The earlier model was trained on {leaked:,} of the {len(rows):,} {name} rows, so the "
        f"{name} scores are too high. Keep such rows in a file of their own."
        for name, rows in {"validation": splits.val, "test": splits.test}.items()
        if (leaked := Seen.unpack(earlier.facts.seen).count_leaks(splits, rows))
    ]


def new_card(earlier: ModelCard, settings: Settings, data: SentimentData) -> ModelCard:
    """The card of a model for `data` with the earlier one's layers, which `settings` hold."""
    layers = settings.embedding, settings.encoder, settings.attention
    card = describe_model(data, *layers, settings.ngram_evidence, earlier.pretrained)
    if not _keeps_evidence(earlier, card):
        return card
    facts = replace(card.facts, evidence_rows=_evidence_rows(earlier))
    return replace(card, evidence=earlier.evidence, facts=facts)


def copy_weights(earlier: Model, module: SentimentModule, data: SentimentData) -> None:
    """Copy every weight that still has its meaning into the module's new network."""
    network, same_classes = module.network, _same_classes(earlier.card, module.card)
    network.embedding.load_state_dict(earlier.network.embedding.state_dict())
    network.attention.load_state_dict(earlier.network.attention.state_dict())
    weights = earlier.network.encoder.state_dict()
    before, now = _channels(earlier.network), _channels(network)
    shared = [name for name in now if name in before and (same_classes or name[0] == "vector")]
    for name, own in network.encoder.state_dict().items():
        if own.shape != weights[name].shape or fnmatch(name, "layers.0.*.weight_ih_l0"):
            moved = torch.zeros_like(own)  # a new channel starts with no effect
            moved[:, [now[c] for c in shared]] = weights[name][:, [before[c] for c in shared]]
            weights[name] = moved
    network.encoder.load_state_dict(weights)
    if network.evidence and earlier.network.evidence and _keeps_evidence(earlier.card, module.card):
        network.evidence.load_state_dict(earlier.network.evidence.state_dict())
        module.held_out = None  # the new rows are not among its counts
    if same_classes:
        network.head.load_state_dict(earlier.network.head.state_dict())
        network.temperature.copy_(earlier.network.temperature)
        network.calibration_bias.copy_(earlier.network.calibration_bias)
    else:
        _fit_head(module, data)


def _channels(network: Classifier) -> dict[tuple[str, int], int]:
    """The position of each of the encoder's input channels, by its kind and its number in that."""
    sizes = {"vector": network.embedding.output_size}
    if evidence := network.evidence:
        sizes["n-gram"] = evidence.order * (network.classes - 1)
        sizes["spelling"] = evidence.output_size - sizes["n-gram"]
    names = [(kind, number) for kind, size in sizes.items() for number in range(size)]
    return {name: position for position, name in enumerate(names)}


def _same_classes(earlier: ModelCard, new: ModelCard) -> bool:
    return [*map(label_key, earlier.labels)] == [*map(label_key, new.labels)]


def _keeps_evidence(earlier: ModelCard, new: ModelCard) -> bool:
    """Counting n-grams anew on a few rows would forget those of the many earlier ones."""
    if not (earlier.evidence and new.evidence and _same_classes(earlier, new)):
        return False
    few = 2 * sum(new.facts.class_rows) < _evidence_rows(earlier)
    return few and earlier.evidence["order"] == new.evidence["order"]


def _evidence_rows(card: ModelCard) -> int:
    """How many rows its evidence counts. Format 1 does not say, and is taken to count many."""
    return card.facts.evidence_rows or sum(card.facts.class_rows) or sys.maxsize


@torch.no_grad()
def _fit_head(module: SentimentModule, data: SentimentData) -> None:
    """Logistic regression on what the earlier network makes of the texts. The gradients of a
    random head would distort the network (Kumar et al., 2022)."""
    network, contexts, targets = module.network, [], []
    rows = sample(data.training_rows, _HEAD_ROWS)
    with network.head.register_forward_pre_hook(lambda _, inputs: contexts.append(inputs[0])):
        for batch in data.loader(rows):
            network(
                batch.tokens, batch.lengths, evidence=module.held_out and module.held_out(batch)
            )
            targets.append(batch.targets)
    if len(torch.cat(targets).unique()) == network.classes:
        fitted = LogisticRegression(alpha=10, max_iter=300).fit(
            torch.cat(contexts), torch.cat(targets)
        )
        network.head.weight.copy_(torch.from_numpy(fitted.coef_))
        network.head.bias.copy_(torch.from_numpy(fitted.intercept_))
