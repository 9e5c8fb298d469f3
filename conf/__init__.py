"""Hydra config groups, shipped as `lightning_attnsent.conf`."""
