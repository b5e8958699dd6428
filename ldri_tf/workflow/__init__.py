"""The stages, their fingerprints, and the public functions."""
