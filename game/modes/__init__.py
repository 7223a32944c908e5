"""Interaction modes such as play, race, watch and learn. This package does no drawing."""
