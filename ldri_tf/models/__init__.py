"""Keras layers, backbones and methods."""
