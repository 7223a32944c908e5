"""Gymnasium environments as worlds, either stepped directly or simulated from a discovered transition model."""
