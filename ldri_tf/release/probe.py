"""Load exports as a server would, replay their warm-up, and score rows: `python -m ldri_tf.release.probe`.

The gate runs this as a fresh process, so that a model that crashes a server crashes only this.
"""

import sys

import numpy as np
import pyarrow as pa

from ldri_tf.io import stored
from ldri_tf.serving.local.session import Servable
from ldri_tf.serving.tensors import DEFAULT, to_arrays

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 8192, 1 << 20


def main(folder: str, *exports: str) -> None:
    """Scores FOLDER/rows.parquet with each export, into FOLDER/0.parquet, FOLDER/1.parquet, ..."""
    rows = stored.load(f"{folder}/rows.parquet")
    for n, export in enumerate(exports):
        servable = Servable(export)
        if not servable.warm_ups:
            sys.exit("it has no warm-up requests")
        specs = servable.specs(DEFAULT)
        step = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // max(1, *(spec.shape[-1] for spec in specs.values())))
        parts = [
            servable.predict(DEFAULT, to_arrays(rows[at : at + step], specs), ["score"])
            for at in range(0, len(rows), step)
        ]
        stored.save(f"{folder}/{n}.parquet", pa.table({"score": np.concatenate([part["score"] for part in parts])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
