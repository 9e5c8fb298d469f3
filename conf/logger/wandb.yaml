backend: wandb  # online with a key, offline without
project: ${oc.env:WANDB_PROJECT,lightning-attnsent}
entity: null
share_texts: false  # true logs heatmaps, weights and paths of your own data too
