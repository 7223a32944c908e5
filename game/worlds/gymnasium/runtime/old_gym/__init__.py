"""Run environments that were written for the `gym` package, or with its signatures."""
