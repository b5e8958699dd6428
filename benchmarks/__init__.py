"""Measurements of speed and quality. docs/results.md and docs/speed.md give the commands and the figures."""
