# @package _global_
# attnsent train data=file 'data.path=[old.csv,new.csv]' init=RUN experiment=update
# One quick epoch, for a model that has already learned most of these rows.
# See docs/updating-a-model.md.
data: {batch_size: 128}
embedding: {frozen: true}
optimizer: {lr: 0.002}
regularization: {adversarial: 0.04}
trainer: {max_epochs: 1}
