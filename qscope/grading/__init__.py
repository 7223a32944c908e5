"""Conformance tests of a user's learner against the textbook update. It does not import numba, so it starts quickly."""
