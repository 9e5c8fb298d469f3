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
  word_dropout: 0.0  # a changed text would have to go through the transformer again

report:
  faithfulness_rows: 4  # as do the changed texts of this check
