"""Models of Stable-Baselines3 and sb3-contrib as agents: objects from Python, and checkpoints in a worker."""
