accelerator: mps
