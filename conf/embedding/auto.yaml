# @package _global_
# The token table of a Hugging Face model that suits the texts' language: see tokenizer/auto.yaml.
# If none can be downloaded, the table is learned from scratch.
defaults:
  - override /tokenizer: auto

embedding:
  _target_: lightning_attnsent.training.embeddings.Auto
  name: null  # a model or a local folder, in place of the automatic choice
  revision: null
  size: 128
  scale: 0.5
  frozen: true  # if it is pretrained
  scale_if_learned: 0.1

ngram_evidence: 3

data: {batch_size: 64}
optimizer: {lr: 0.005}
regularization: {dropout: 0.0, word_dropout: 0.1, adversarial: 0.04, adversarial_max_tokens: 100000}
trainer: {max_epochs: 30}
