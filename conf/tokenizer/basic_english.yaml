_target_: lightning_attnsent.data.torchtext_support.BasicEnglish
max_size: 30000
min_count: 1
