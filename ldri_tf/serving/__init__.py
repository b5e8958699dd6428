"""Scoring, the SavedModel, its client and the local server."""
