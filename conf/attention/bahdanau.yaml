_target_: lightning_attnsent.nn.Bahdanau
width: null  # that of the states
