"""The games of the Atari 2600, on ale-py's emulator."""
