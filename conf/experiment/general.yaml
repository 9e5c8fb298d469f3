# @package _global_
# python train.py experiment=general
# An all-purpose English sentiment model, from IMDB's unlabelled reviews and a public teacher.
# See docs/learning-from-unlabelled-text.md.
defaults:
  - override /data: imdb
  - override /defaults_for: teacher

teacher: distilbert/distilbert-base-uncased-finetuned-sst-2-english
distillation:
  use_labels: false
  sentences: true
  max_characters: 140
  max_texts: 240000  # of 450,000; the teacher's time grows with it
  temperature: 4.0  # this teacher is nearly always sure
