"""Types, errors, paths and JIT compilation, which every other package may import."""
