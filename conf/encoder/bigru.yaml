_target_: lightning_attnsent.nn.GRUEncoder
hidden_size: 64  # of each direction
num_layers: 1
bidirectional: true
dropout: 0.0  # between layers
