"""Read and write the user's files: saves, recordings and preferences."""
