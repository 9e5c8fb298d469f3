# @package _global_
defaults:
  - override /encoder: rnn
  - override /attention: none
