"""Mazes and their file formats."""
