"""Load exports as a server would, replay their warm-up, and score rows: `python -m ldri_tf.release.smoke_test`.

The gate runs this as a fresh process, so that a model that crashes a server crashes only this.
"""

import sys

import numpy as np
import pyarrow as pa

from ldri_tf.artifacts import versions
from ldri_tf.features.schema import ITEM
from ldri_tf.io import stored
from ldri_tf.serving.local.session import Servable
from ldri_tf.serving.tensors import CANDIDATES, DEFAULT, RANK, Arrays, to_arrays

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 8192, 1 << 20
_NO_ITEM = "\x00no such item"


def main(folder: str, *exports: str) -> None:
    """Scores FOLDER/rows.parquet with each export, into FOLDER/0.parquet, FOLDER/1.parquet, ..."""
    rows = stored.load(f"{folder}/rows.parquet")
    for n, export in enumerate(exports):
        servable, metadata = Servable(export), versions.metadata(export)
        if not servable.warm_ups:
            sys.exit("it has no warm-up requests")
        widest = max(1, *(spec.shape[-1] for spec in servable.specs(DEFAULT).values()))
        step, probability = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // widest), metadata.probability if metadata else "score"
        parts = [_score(servable, rows[start : start + step], probability) for start in range(0, len(rows), step)]
        if not all(np.isfinite(values).all() for part in parts for values in part.values()):
            sys.exit("a score is not finite")
        stored.save_parts(f"{folder}/{n}.parquet", map(pa.table, parts))


def _score(servable: Servable, rows: pa.Table, probability: str) -> Arrays:
    """Each row's `score` and `probability`, its score from `rank`, and whether `rank` tells its item from none."""
    inputs = to_arrays(rows, servable.specs(DEFAULT))
    outputs = servable.predict(DEFAULT, inputs)
    candidates = np.column_stack([inputs[ITEM], np.full(len(rows), _NO_ITEM, object)])
    request = {name: candidates if name == CANDIDATES else inputs[name] for name in servable.specs(RANK)}
    ranked, unknown = servable.predict(RANK, request, ["score"])["score"].T
    known = ~np.isclose(ranked, unknown, rtol=1e-5, atol=0)
    return {"score": outputs["score"], "probability": outputs[probability], "rank": ranked, "known": known}


if __name__ == "__main__":
    main(*sys.argv[1:])
