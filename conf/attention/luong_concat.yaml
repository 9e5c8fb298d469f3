_target_: lightning_attnsent.nn.LuongConcat
width: null  # that of the states
