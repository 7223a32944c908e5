"""Policy evaluation: rollouts, metrics, the solved test and reference solutions."""
