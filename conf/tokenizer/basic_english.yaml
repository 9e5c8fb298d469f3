_target_: lightning_attnsent.data.torchtext_support.BasicEnglish
max_size: 30000
