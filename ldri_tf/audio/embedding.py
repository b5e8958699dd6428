"""`ldri audio embed`: one vector for each item."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.decomposition import PCA

from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.audio.learners import Learner
from ldri_tf.audio.settings import Networks, Snippets
from ldri_tf.audio.training import load_encoder, open_snippets
from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError, examples, quote
from ldri_tf.io import cells
from ldri_tf.io.lookup import Lookup
from ldri_tf.io.tables import Table
from ldri_tf.legacy_keras import tf

COLUMN = "audio"
_FRONT_END = {"sample_rate", "window", "mels", "frames"}


def snippet_features(learner: Learner, snippets: Snippets) -> Iterator[np.ndarray]:
    """Batches of features, in the order of the clips."""
    features = tf.function(learner.features, autograph=False, reduce_retracing=True)
    with open_snippets(snippets) as dataset:
        yield from (features(batch).numpy() for batch in dataset)


def snippet_positions(snippets: Snippets) -> tuple[np.ndarray, np.ndarray]:
    """Each snippet's clip, and its place in that clip."""
    counts = snippets.clips["snippets"].to_numpy()
    clip = np.arange(len(counts)).repeat(counts)
    return clip, np.arange(len(clip)) - (np.cumsum(counts) - counts)[clip]


def clip_means(batches: Iterable[np.ndarray], snippets: Snippets, minutes: float | None = None) -> np.ndarray:
    """[clips, size]: the mean over the snippets that begin in each clip's first minutes."""
    clip, place = snippet_positions(snippets)
    used = place * snippets.sizes.seconds < 60 * (minutes or np.inf)
    weights, sums, start = (used / np.bincount(clip, used)[clip]).astype(np.float32), None, 0
    for batch in batches:
        sums = np.zeros((clip[-1] + 1, batch.shape[1]), np.float32) if sums is None else sums
        rows, start = slice(start, start + len(batch)), start + len(batch)
        firsts = np.flatnonzero(np.diff(clip[rows], prepend=-1))
        sums[clip[rows][firsts]] += np.add.reduceat(batch * weights[rows, None], firsts)
    return np.asarray(sums)


def open_model(folder: str, model: str | None) -> tuple[Snippets, Networks]:
    snippets, networks = RunFolder(folder).require(Snippets), RunFolder(model or folder).require(Networks)
    if snippets.sizes.model_dump(include=_FRONT_END) != networks.sizes.model_dump(include=_FRONT_END):
        raise InputError(f"{networks.root} was trained on other spectrograms than {snippets.root}. Use the same sizes.")
    return snippets, networks


def embed(folder: str, *, model: str | None = None, pca: int | None = None, minutes: float | None = None) -> pa.Table:
    """One vector for each item: the mean of its snippets' features.

    Args:
        folder: The folder that `prepare` made.
        model: Another folder, whose networks embed this folder's clips.
        pca: Keep this many components. They are fitted to the clips in the model's folder, so that vectors
            made on different days are comparable.
        minutes: Use only each item's first minutes.

    Returns:
        An Arrow table of `item`, and its vector as `audio`.

    Example:
        >>> from ldri_tf import audio
        >>> _ = audio.prepare(["sounds"], "runs/alpr", size="small", overrides={"width": 2})
        >>> _ = audio.train("runs/alpr", steps=2)
        >>> len(audio.embed("runs/alpr", pca=8)["audio"][0])
        8
    """
    snippets, networks = open_model(folder, model)
    learner = load_encoder(networks)
    vectors = clip_means(snippet_features(learner, snippets), snippets, minutes)
    if pca:
        trained_on, fitted = snippets, vectors
        if networks.root != snippets.root:
            trained_on = RunFolder(networks.root).require(Snippets)
            fitted = clip_means(snippet_features(learner, trained_on), trained_on, minutes)
        fitted = fitted[~trained_on.clips["held_out"].to_numpy()]
        if pca > min(fitted.shape):
            raise InputError(f"--pca can be at most {min(fitted.shape)}, the number of training clips or of features.")
        vectors = PCA(pca, random_state=0).fit(fitted).transform(vectors).astype(np.float32)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]).cast(pa.list_(pa.float32()))
    return pa.table({"item": pa.array(snippets.clips["item"], pa.string()), COLUMN: column})


def joined(vectors: pa.Table, items: Any, id_column: str) -> Iterator[pa.Table]:
    """An item table with the vectors as one more column. An item without audio has none."""
    lookup, table, matched = Lookup(vectors["item"]), Table([items], Reading(), [id_column], None), 0
    for block in table.blocks():
        block.refuse_malformed()
        rows = lookup.find(cells.ids(block, id_column))
        matched += int((rows >= 0).sum())
        kept = block.cells.drop_columns(COLUMN) if COLUMN in block.cells.column_names else block.cells
        yield kept.append_column(COLUMN, vectors[COLUMN].take(pa.array(rows, mask=rows < 0)))
    if not matched:
        raise InputError(
            f"No id in column {quote(id_column)} of {table.name} has audio. The clips' items are "
            f"{examples(vectors['item'][:6].to_pylist())}. Name the files by item id, or list them in a table."
        )
