# @package _global_
# The token table and tokenizer of a Hugging Face model. No transformer is run.
defaults:
  - override /tokenizer: pretrained

embedding:
  _target_: lightning_attnsent.training.embeddings.HubTable
  name: sentence-transformers/all-MiniLM-L6-v2  # or a local folder
  revision: null
  size: null  # fewer dimensions, by PCA
  scale: 0.5
  frozen: true

ngram_evidence: 3

regularization:
  dropout: 0.0
  word_dropout: 0.1
  adversarial: 0.0  # it harms a frozen table
