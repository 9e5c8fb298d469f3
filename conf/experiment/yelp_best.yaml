# @package _global_
defaults:
  - override /data: yelp
  - override /embedding: contextual
  - override /model: bigru_bahdanau

optimizer: {lr: 0.001}
regularization: {channel_dropout: 0.3}
