# @package _global_
# A frozen transformer's token states. Needs the extra "contextual", also for prediction.
defaults:
  - override /tokenizer: pretrained

embedding:
  _target_: lightning_attnsent.training.embeddings.Contextual
  name: sentence-transformers/all-mpnet-base-v2  # or a local folder
  revision: null

regularization:
  dropout: 0.0
  adversarial: 0.0

report:
  faithfulness_rows: 4  # each changed text of this check goes through the transformer
