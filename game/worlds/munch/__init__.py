"""Munch: a robot eats every dot while ghosts roam."""
