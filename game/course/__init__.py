"""Lessons, levels and training challenges."""
