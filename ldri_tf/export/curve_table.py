"""A base score's adjustment as a plain table, for a team that applies it in its own server."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ldri_tf.evaluation.curves import ALL
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import Field
from ldri_tf.models.methods.base_score import BaseScore


def curve_table(method: BaseScore, store: FeatureStore) -> pd.DataFrame:
    """One row for each interval of each curve. The last of each has no ages, and is for an unknown one."""
    edges = store.schema.intervals.edges
    ages = {"age_from": pd.array([0, *edges, None], "Int64"), "age_to": pd.array([*edges, None, None], "Int64")}

    def rows(feature: str, value: str, slope: float, offsets: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"feature": feature, "value": value, **ages, "slope": slope, "offset": offsets})

    curves = [rows(ALL, ALL, float(method.slope), method.common.numpy())]
    for field, table in zip(method.fields, method.tables, strict=True):
        knots, values = table.numpy(), _values(field, store)
        for code in np.flatnonzero(knots.any(axis=1)):
            curves.append(rows(field.column, values[code - 1], 0.0, knots[code] @ method.basis))
    return pd.concat(curves, ignore_index=True)


def _values(field: Field, store: FeatureStore) -> list[str]:
    """What codes 1, 2, ... stand for."""
    if kind_of(field).has_vocabulary:
        return store.tokens(field).to_pylist()
    return [f"[{low}, {high})" for low, high in pairwise([-np.inf, *field.edges, np.inf])]
