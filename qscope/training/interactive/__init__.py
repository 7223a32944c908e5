"""Training under the control of the window: its thread, step rates, checkpoint history and rewinding."""
