_target_: lightning_attnsent.nn.LuongGeneral
