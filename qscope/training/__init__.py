"""Training runs: configuration, the training loop, evaluations and autosaves."""
