"""Offline scores, and the public `Model`."""
