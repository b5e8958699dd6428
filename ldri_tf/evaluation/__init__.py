"""Functions of a scored table: user, item, label, score and release interval."""
