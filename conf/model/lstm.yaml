# @package _global_
defaults:
  - override /encoder: lstm
  - override /attention: none
