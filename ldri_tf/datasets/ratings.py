"""Ratings with a self-selected part and a randomly exposed part: Coat, and Yahoo! R3."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError, quote
from ldri_tf.io import files

_YAHOO = "ydata-ymusic-rating-study-v1_0-{}.txt"


class Ratings(NamedTuple):
    """Matrices of users by items, with 0 for no rating."""

    name: str
    chosen: np.ndarray
    random: np.ndarray
    propensities: np.ndarray | None = None


def read_ratings(folder: str) -> Ratings:
    folder = files.absolute(folder)
    if files.is_file(f"{folder}/train.ascii"):
        chosen, random = (_read(f"{folder}/{part}.ascii", np.int8) for part in ("train", "test"))
        if chosen.shape != random.shape:
            raise InputError(
                f"{folder}: train.ascii is {chosen.shape}, test.ascii {random.shape}. Download them again."
            )
        learned = f"{folder}/propensities.ascii"
        return Ratings("Coat", chosen, random, _read(learned, np.float64) if files.is_file(learned) else None)
    if files.is_file(f"{folder}/{_YAHOO.format('train')}"):
        parts = [_read(f"{folder}/{_YAHOO.format(part)}", np.int32) for part in ("train", "test")]
        if not all(map(_is_rating_list, parts)):
            raise InputError(f"{folder}: a line must be a user, a song and a rating, each from 1. Download it again.")
        matrices = np.zeros((2, *np.concatenate(parts)[:, :2].max(axis=0)), np.int8)
        for matrix, (user, item, rating) in zip(matrices, (part.T for part in parts), strict=True):
            matrix[user - 1, item - 1] = rating
        return Ratings("Yahoo! R3", matrices[0], matrices[1])
    raise InputError(f"{folder} has neither Coat's train.ascii nor Yahoo! R3's {_YAHOO.format('train')}.")


def _is_rating_list(lines: np.ndarray) -> bool:
    return lines.shape[1] == 3 and lines.min() >= 1 and lines[:, 0].max() * float(lines[:, 1].max()) <= 1e9


def _read(uri: str, dtype: type) -> np.ndarray:
    with files.open_file(uri) as stream:
        try:
            return pd.read_csv(stream, sep=r"\s+", header=None, dtype=dtype, na_filter=False).to_numpy()
        except (ValueError, OverflowError) as error:
            raise InputError(f"{uri} is not a table of numbers: {quote(error, 120)}. Download it again.") from None
