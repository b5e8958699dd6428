"""The 0/1 label of each row, by the config's rule."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.data import Interactions, Label
from ldri_tf.io import cells
from ldri_tf.io.tables import Block, Fault
from ldri_tf.io.tokens import canonical, split_values


def labels(block: Block, log: Interactions) -> tuple[np.ndarray, list[Fault]]:
    rule = log.label
    if rule is None:
        return np.ones(len(block), bool), []
    if rule.listed_in:
        positives = split_values(cells.delimited(block, rule.listed_in, log.separators), log.separators)
        rows = pc.list_parent_indices(positives).to_numpy()
        is_shown = cells.mask(pc.equal(positives.flatten(), cells.ids(block, log.item).take(rows)))
        return np.bincount(rows[is_shown], minlength=len(block)) > 0, []
    if rule.one_of:
        wanted = pc.utf8_lower(canonical(pa.array(rule.one_of)))
        return cells.mask(pc.is_in(pc.utf8_lower(cells.tokens(block, rule.columns[0])), wanted)), []
    if rule.at_least is not None:
        return _thresholded(block, rule, rule.at_least)
    flags, faults = zip(*(cells.flags(block, column) for column in rule.columns), strict=True)
    positive = np.logical_or.reduce(flags)
    # One positive decides `any_of`, whatever the other cells hold.
    return positive, [fault._replace(rows=fault.rows & ~positive) for fault in faults]


def _thresholded(block: Block, rule: Label, at_least: float) -> tuple[np.ndarray, list[Fault]]:
    value, fault = cells.numbers(block, rule.columns[0])
    missing = fault._replace(rows=np.isnan(value), remedy="The label needs a number here")
    if not rule.per:
        return value >= at_least, [missing]
    divisor, _ = cells.numbers(block, rule.per)
    usable = divisor > 0
    undivided = Fault(~usable, rule.per, "is not a positive number", "The label is divided by it")
    return value / np.where(usable, divisor, 1) >= at_least, [missing, undivided]
