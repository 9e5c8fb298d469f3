"""Heatmaps, HTML pages and terminal output."""
