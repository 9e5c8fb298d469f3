# @package _global_
defaults:
  - override /encoder: bigru
  - override /attention: bahdanau
