"""The actions that keys and buttons invoke: one table, and its handlers grouped by subject."""
