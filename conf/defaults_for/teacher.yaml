# @package _global_
# Chosen whenever teacher= is given: a student for a great many rows with soft labels.
defaults:
  - override /embedding: trained
  - override /model: bigru_bahdanau

data: {batch_size: 128}
ngram_evidence: 0
optimizer: {lr: 0.004}
schedule: {decay: 0.7}
regularization: {dropout: 0.0, word_dropout: 0.0, adversarial: 0.0}
averaging: 0
stopping: {patience: 2}
trainer: {max_epochs: 3}

distillation:
  trained_first:
    contextual:
      init: null
      tokenizer:
        _target_: lightning_attnsent.text.pretrained.HubTokenizer
        name: ${..embedding.name}
        revision: ${..embedding.revision}
      embedding:
        _target_: lightning_attnsent.training.embeddings.Contextual
        name: sentence-transformers/all-mpnet-base-v2  # or a local folder
        revision: null
      encoder: {_target_: lightning_attnsent.nn.GRUEncoder, hidden_size: 64, bidirectional: true}
      attention: {_target_: lightning_attnsent.nn.Bahdanau, width: null}
      regularization: {dropout: 0.0, word_dropout: 0.0, adversarial: 0.0}
      data: {batch_size: 32}
      ngram_evidence: 0
      optimizer: {lr: 0.001}
      schedule: {decay: 0.0}
      averaging: 0.25
      trainer: {max_epochs: 20}
