"""Small tables, and short ways to read them."""

import numpy as np
import pandas as pd

from ldri_tf.config.reading import Reading
from ldri_tf.io.tables import Table

FIRST_DAY = pd.Timestamp("2023-06-01")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def blocks(source, wanted, **reading):
    """In the pieces that workers get."""
    table = Table([source], Reading(**reading), wanted)
    return [block for one in table.sources for piece in table.pieces(one) for block in table.read(piece)]


def column(source, name, **reading):
    """One column's text, from a table without broken lines."""
    cells = []
    for block in blocks(source, [name], **reading):
        block.refuse_malformed()
        cells += block.text(name).to_pylist()
    return cells


def block_of(values, **reading):
    """A block with the one column x."""
    return blocks(pd.DataFrame({"x": values}), ["x"], **reading)[0]


def log():
    """Ten days of 24 rows, in which each of 12 items is shown 20 times."""
    row = np.arange(240)
    return pd.DataFrame(
        {
            "user": [f"u{n % 17}" for n in row],
            "item": [f"i{n % 12}" for n in row],
            "time": FIRST_DAY + pd.to_timedelta(row, "h"),
            "click": (row % 5 < 2).astype(int),
        }
    )


def items():
    return pd.DataFrame(
        {"item": [f"i{n}" for n in range(12)], "released": FIRST_DAY - pd.to_timedelta(np.arange(12), "D")}
    )


def config(log_table=None, item_table=None, **item_keys):
    path = log() if log_table is None else log_table
    return {
        "interactions": {"path": path, "user": "user", "item": "item", "time": "time", "label": "click"},
        "items": {"path": items() if item_table is None else item_table, "released": "released", **item_keys},
    }
