"""Background jobs, stores and the training client, which the window's modes use."""
