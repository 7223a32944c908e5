"""Window benchmarks under Xvfb. `__main__` runs each measurement in a separate process."""
