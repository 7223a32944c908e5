"""Layers, controls and layout, independent of any screen."""
