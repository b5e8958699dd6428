"""A trained export, brought up to date with the rows and items that have come since. Its weights stay."""
