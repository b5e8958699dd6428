"""Presets, public data sets and the simulator."""
