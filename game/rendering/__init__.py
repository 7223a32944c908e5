"""Rendering of worlds, maps and charts to Pygame surfaces, without a window."""
