"""Classic control tasks, with Gymnasium's dynamics."""
