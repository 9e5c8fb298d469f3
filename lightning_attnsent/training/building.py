"""Building the module that a run trains: a new one, a resumed one, or one for `init=`."""

import logging
from dataclasses import replace

from lightning_attnsent import nn
from lightning_attnsent.checkpoint import ModelCard, Spec, load_model
from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.nn.kernels import set_fast
from lightning_attnsent.training import fine_tuning
from lightning_attnsent.training.embeddings import attach_cache
from lightning_attnsent.training.hardware import choose_accelerator
from lightning_attnsent.training.module import SentimentModule, describe_model
from lightning_attnsent.training.settings import Node, Settings, factory

log = logging.getLogger(__name__)


def build_module(
    settings: Settings, data: SentimentData, resumed: ModelCard | None = None
) -> SentimentModule:
    """A module that is ready to train. That of a `resumed` model gets its weights later."""
    earlier = load_model(settings.init, settings.allow) if settings.init else None
    if card := resumed or (earlier and fine_tuning.new_card(earlier.card, settings, data)):
        module = SentimentModule(card, data, settings)
        attach_cache(module.network.embedding, card.pretrained)
    else:
        embedding = factory("embedding", settings.embedding)()
        embedding.prepare(data)
        card = describe_model(
            data,
            embedding.spec(data.tokenizer),
            _layer_spec("encoder", settings.encoder),
            _layer_spec("attention", settings.attention),
            settings.ngram_evidence,
            embedding.origin,
        )
        module = SentimentModule(card, data, settings)
        for line in embedding.start(module.network.embedding, data):
            log.info(line)
    network, facts = module.network, replace(card.facts, seen=data.seen.pack())
    module.card = replace(card, facts=facts)
    if isinstance(network.embedding, nn.ContextualEmbedding) and not data.source.may_be_cached:
        network.embedding.store = {}
    set_fast(network, settings.fast_kernels)
    if earlier:
        fine_tuning.copy_weights(earlier, module, data)
    layers = (type(layer).__name__ for layer in network.children())
    parameters = sum(p.numel() for p in network.parameters())
    log.info(f"Network: {', '.join(layers)}. Parameters: {parameters:,}.")
    if choose_accelerator(settings.trainer.accelerator) == "cpu":
        network.warm_up()
    return module


def _layer_spec(key: str, node: Node) -> Spec:
    return {"_target_": node["_target_"], **factory(key, node).keywords}
