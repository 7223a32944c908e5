"""Policy gradient learners (Sutton and Barto, chapter 13)."""
