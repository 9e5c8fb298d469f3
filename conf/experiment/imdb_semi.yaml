# @package _global_
# python train.py experiment=imdb_semi
# imdb_best labels IMDB's 50,000 unlabelled reviews, and the same recipe then learns from all.
# See docs/learning-from-unlabelled-text.md.
defaults:
  - imdb_best

teacher: self
distillation:
  temperature: 1.0
  trained_first: {self: {}}
