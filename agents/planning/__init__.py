"""Dynamic programming: planners that sweep the states of a known transition model, and never act."""
