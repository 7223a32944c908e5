"""The full-window pages."""
