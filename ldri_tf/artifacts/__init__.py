"""The layout of run folders and of numbered versions."""
