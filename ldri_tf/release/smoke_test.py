"""Load exports as a server would, replay their warm-up, and score rows: `python -m ldri_tf.release.smoke_test`.

The gate runs this as a fresh process, so that a model that crashes a server crashes only this.
"""

import gc
import os
import sys

import numpy as np
import pyarrow as pa

from ldri_tf.activity.timeline import Timeline, adapted
from ldri_tf.artifacts import versions
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ITEM
from ldri_tf.io import stored
from ldri_tf.models.activity.state import variable_name, variable_values
from ldri_tf.serving.local.session import Servable
from ldri_tf.serving.tensors import DEFAULT, KNOWN, RANK, Arrays, to_arrays, with_candidates

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 4096, 1 << 20
_NO_ITEM = "\x00no such item"


def main(folder: str, features: str, *exports: str) -> None:
    """Scores the rows in FOLDER with each export, into FOLDER/0.parquet, FOLDER/1.parquet, ...

    Args:
        features: The features folder of the run, whose timeline gives the activity as of each row's time.
    """
    held, logged = (stored.load(f"{folder}/{name}.parquet") for name in ("held", "logged"))
    for n, export in enumerate(exports):
        servable, metadata = Servable(export, optimises=True), versions.metadata(export)
        if not servable.warm_ups:
            sys.exit("it has no warm-up requests")
        if metadata:
            _rewind(servable, versions.features(export), FeatureStore(features))
        widest = max(1, *(spec.shape[-1] for spec in servable.specs(DEFAULT).values()))
        step, probability = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // widest), metadata.probability if metadata else "score"
        parts = [
            _score(servable, held[at : at + step], logged[at : at + step], probability)
            for at in range(0, len(held), step)
        ]
        if not all(np.isfinite(values).all() for part in parts for values in part.values()):
            sys.exit("a score is not finite")
        stored.save_parts(f"{folder}/{n}.parquet", map(pa.table, parts))


def _rewind(servable: Servable, exported: FeatureStore, run: FeatureStore) -> None:
    """An export's own state has seen the labels of the gate's rows."""
    if wanted := exported.schema.active:
        tables = adapted(Timeline(run), wanted, exported.schema.intervals)
        for table in tables:
            servable.assign({variable_name(name): values for name, values in variable_values([table], is_latest=False)})


def _score(servable: Servable, held: pa.Table, logged: pa.Table, probability: str) -> Arrays:
    """Each row's `score`, its score from `rank`, whether `rank` knows its item, and its `probability` as logged."""
    inputs = to_arrays(held, servable.specs(DEFAULT))
    outputs = servable.predict(DEFAULT, inputs)
    as_logged = outputs if held == logged else servable.predict(DEFAULT, to_arrays(logged, servable.specs(DEFAULT)))
    ids = held[ITEM].cast(pa.string()).to_numpy()
    candidates = np.column_stack([ids, np.full(len(held), _NO_ITEM, object)])
    ranked = servable.predict(RANK, with_candidates(held, servable.specs(RANK), candidates))
    score, unknown = ranked["score"].T
    known = ranked[KNOWN][:, 0] if KNOWN in ranked else ~np.isclose(score, unknown, rtol=1e-5, atol=0)
    return {"score": outputs["score"], "probability": as_logged[probability], "rank": score, "known": known}


if __name__ == "__main__":
    gc.freeze()  # Searching the libraries' objects for cycles, and taking them apart, would take a second or two.
    main(*sys.argv[1:])
    os._exit(0)
