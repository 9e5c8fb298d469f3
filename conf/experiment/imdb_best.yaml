# @package _global_
defaults:
  - override /data: imdb
  - override /embedding: minilm
  - override /model: bigru_bahdanau

data: {batch_size: 32}
embedding: {size: 93, frozen: false}  # 96 with the three channels of evidence
encoder: {hidden_size: 48}
optimizer: {lr: 0.005}
schedule: {decay: 0.5}
regularization: {adversarial: 0.35, adversarial_max_tokens: null}
trainer: {max_epochs: 5}
