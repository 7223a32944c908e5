"""The data that the window draws: scenes, episodes and explanations."""
