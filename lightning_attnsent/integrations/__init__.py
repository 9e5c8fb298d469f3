"""Hydra, Optuna, W&B and DDP launching: the only place for another library's private names."""
