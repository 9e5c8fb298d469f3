# @package _global_
defaults:
  - override /encoder: gru
  - override /attention: none
