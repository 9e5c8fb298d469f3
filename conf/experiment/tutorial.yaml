# @package _global_
# The protocol of section 14.3 of Hironobu Suzuki's "The Engineer's Guide to Deep Learning", but
# with padding masked and the vocabulary taken from the training rows.
#   python train.py experiment=tutorial
# See docs/results.md for its score.
defaults:
  - override /data: yelp
  - override /model: gru_bahdanau

data:
  batch_size: 32
  split: {val_fraction: 0}  # so the last weights are tested
embedding: {size: 64, scale: 0.03}  # as wide a spread as Keras gives it
optimizer: {lr: 0.001, betas: [0.99, 0.9999], weight_decay: 0.0}
loss: {_target_: lightning_attnsent.training.losses.squared_error}
regularization: {dropout: 0, adversarial: 0}
averaging: 0
trainer: {max_epochs: 40, gradient_clip_val: null}
report: {examples: 20}
