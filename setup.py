"""The metadata is in pyproject.toml. Beam's --setup_file flag needs this file."""

from setuptools import setup

setup()
