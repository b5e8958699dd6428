"""The user's log and tables: clean, label, join, split, validate, draft."""
