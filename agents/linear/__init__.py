"""Learners with linear function approximation."""
