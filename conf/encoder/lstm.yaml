_target_: lightning_attnsent.nn.LSTMEncoder
hidden_size: 128  # of each direction
num_layers: 1
bidirectional: false
dropout: 0.0  # between layers
