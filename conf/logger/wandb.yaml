backend: wandb  # online with a key, offline without
project: lightning-attnsent
entity: null
