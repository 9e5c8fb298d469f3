"""Heatmaps, HTML pages, terminal output and W&B."""
