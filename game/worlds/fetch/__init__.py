"""The Fetch gridworld."""
