"""One timed run of one variant, in a subprocess that `benchmarks.peers` starts."""
