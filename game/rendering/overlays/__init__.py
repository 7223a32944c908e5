"""Value maps, labels and paths that are drawn over a world."""
