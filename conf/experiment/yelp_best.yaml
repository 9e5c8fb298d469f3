# @package _global_
# python train.py experiment=yelp_best
# About 0.95 on the Yelp sentences, in seconds once the states are cached. See docs/results.md.
defaults:
  - override /data: yelp
  - override /embedding: contextual
  - override /model: bigru_bahdanau

optimizer: {lr: 0.001}
