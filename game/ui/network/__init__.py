"""The network page: a live diagram of the agent's Q-network, and one update phase by phase."""
