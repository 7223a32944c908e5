"""Run users' code in a worker process, so that a crash, a hang or a stale module causes only an error message."""
