# @package _global_
# Chosen whenever init= is given: a few careful epochs. The layers are the earlier model's.
embedding: {frozen: false}
ngram_evidence: null  # as in the earlier model
data: {batch_size: 32}
optimizer: {lr: 0.001}
regularization: {dropout: 0.0, word_dropout: 0.1, adversarial: 0.1}
stopping: {patience: 1, min_steps: 50}
trainer: {max_epochs: 10}
