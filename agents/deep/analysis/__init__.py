"""Read-only analyses of a Q-network and of its updates. None changes a run."""
