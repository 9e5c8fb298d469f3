# @package _global_
# python train.py experiment=imdb_best
# About 0.93 on IMDB, in two minutes on two cores. See docs/results.md.
defaults:
  - override /data: imdb
  - override /embedding: minilm
  - override /model: bigru_bahdanau

data:
  batch_size: 32
  split: {val_fraction: 0.05}  # enough to calibrate on
embedding: {size: 92, frozen: false}  # 96 with the four channels of evidence
encoder: {hidden_size: 48}
optimizer: {lr: 0.005}
schedule: {decay: 0.5}
regularization: {adversarial: 0.35, adversarial_max_tokens: null}
trainer: {max_epochs: 3}
