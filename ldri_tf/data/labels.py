"""The 0/1 label of each row, by the config's rule."""

import numpy as np

from ldri_tf.config.data import Label
from ldri_tf.io import cells
from ldri_tf.io.tables import Block, Fault


def labels(block: Block, rule: Label) -> tuple[np.ndarray, list[Fault]]:
    if rule.at_least is None:
        flags, faults = zip(*(cells.flags(block, column) for column in rule.columns), strict=True)
        positive = np.logical_or.reduce(flags)
        # One positive decides `any_of`, whatever the other cells hold.
        return positive, [fault._replace(rows=fault.rows & ~positive) for fault in faults]
    value, fault = cells.numbers(block, rule.columns[0])
    missing = fault._replace(rows=np.isnan(value), remedy="The label needs a number here")
    if not rule.per:
        return value >= rule.at_least, [missing]
    divisor, _ = cells.numbers(block, rule.per)
    usable = divisor > 0
    undivided = Fault(~usable, rule.per, "is not a positive number", "The label is divided by it")
    return value / np.where(usable, divisor, 1) >= rule.at_least, [missing, undivided]
