"""From bytes to typed columns. Knows nothing of recommenders."""
