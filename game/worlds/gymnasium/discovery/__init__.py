"""Probing a Gymnasium environment and estimating its transition model."""
