# @package _global_
# The networks of `attnsent audit`: those of data=file, but small and quick, as five are trained.
# Three epochs are too few to learn the wrong labels, so no rows are spent on validation.
defaults:
  - override /data: file

data:
  batch_size: 64  # at most; a small file gets smaller batches
  split:
    folds: 5
    fold: 0  # the audit goes through them all
    val_fraction: 0.0

encoder:
  hidden_size: 32

optimizer:
  lr: 0.01

schedule:
  decay: 0.6

regularization:
  adversarial: 0.0  # it would double the work

averaging: 0

trainer:
  max_epochs: 3
  enable_progress_bar: false
