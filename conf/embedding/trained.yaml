# @package _global_
# A pretrained token table that training goes on to change. A teacher's student has one.
defaults:
  - minilm

embedding: {size: 128, frozen: false}
