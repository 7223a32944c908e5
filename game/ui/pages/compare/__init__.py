"""The Compare page: a form of two to four variants, and their curves, results table and final policies."""
