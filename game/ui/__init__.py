"""The game's user interface. It is the only package that imports pygame_gui."""
