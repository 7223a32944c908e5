"""The interfaces, settings and acting loop that all learners share."""
