# @package _global_
# The table of embedding=auto, which training goes on to change. A teacher's student has this.
defaults:
  - auto

embedding: {frozen: false, scale: 1.5}  # large vectors change slowly, and so keep their meaning
