_target_: lightning_attnsent.training.embeddings.Learned
size: 64
scale: 0.1  # the standard deviation at the start
