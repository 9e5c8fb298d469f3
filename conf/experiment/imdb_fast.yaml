# @package _global_
# python train.py experiment=imdb_fast
# Over 0.92 on IMDB, in under a minute on two cores. See docs/results.md.
defaults:
  - override /data: imdb
  - override /embedding: minilm
  - override /model: bigru_bahdanau

data: {batch_size: 32}
embedding: {size: 60, frozen: false}  # 64 with the four channels of evidence
encoder: {hidden_size: 32}
optimizer: {lr: 0.005}
trainer: {max_epochs: 1}
