# @package _global_
defaults:
  - override /encoder: bilstm
  - override /attention: bahdanau
