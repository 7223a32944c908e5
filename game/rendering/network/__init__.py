"""Drawing of a neural network's diagram, for the window and for exports."""
