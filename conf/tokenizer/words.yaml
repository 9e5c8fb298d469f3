_target_: lightning_attnsent.text.vocabulary.Words
max_size: 30000
