"""Logs in other shapes than one labelled row for each item shown, with its release time."""
