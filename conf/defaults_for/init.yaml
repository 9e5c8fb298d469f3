# @package _global_
# Chosen whenever init= is given: a few epochs. The layers are the earlier model's.
embedding: {frozen: false}
ngram_evidence: 3  # unless the earlier model has evidence of another length
data: {batch_size: 32}
optimizer: {lr: 0.003}
regularization: {dropout: 0.0, word_dropout: 0.1, adversarial: 0.1}
stopping: {patience: 1, min_steps: 50}
trainer: {max_epochs: 10}
