_target_: lightning_attnsent.data.vocabulary.Words
max_size: 30000
