"""A run's folder and identity, and the comparison of runs."""
