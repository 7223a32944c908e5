"""Creating, stepping and validating copies of a Gymnasium environment."""
