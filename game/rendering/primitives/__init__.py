"""The canvas, fonts, theme and charts."""
