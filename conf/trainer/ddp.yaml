accelerator: cuda
devices: auto  # every GPU of a node
strategy: ddp
