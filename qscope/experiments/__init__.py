"""Comparisons of learners and settings, and checks of a world."""
