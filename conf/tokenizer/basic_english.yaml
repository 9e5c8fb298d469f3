_target_: lightning_attnsent.integrations.torchtext.BasicEnglish
max_size: 30000
