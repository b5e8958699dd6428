"""Which audio files there are, and which item each belongs to."""

import posixpath
import re
from collections.abc import Sequence

import pandas as pd

from ldri_tf.errors import InputError, quote
from ldri_tf.io import files
from ldri_tf.io.frames import read_frame
from ldri_tf.io.tokens import WHOLE_NUMBER

_AUDIO = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aiff", ".aif", ".m4a", ".aac")
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".gz")


def item_of(path: str) -> str:
    return re.sub(WHOLE_NUMBER, r"\1", posixpath.splitext(files.name(path.replace("\\", "/")))[0])


def list_clips(sources: Sequence[str]) -> pd.DataFrame:
    """`item`, `path` and `held_out`, from audio files, folders, globs, or tables with a `path` column.

    The item is a table's `item`, or else the file's name without its ending. A row whose `split` is "test" is held out.
    """
    frames = []
    for source in map(files.absolute, sources):
        if source.lower().endswith(_TABLES):
            rows = read_frame(source, {"path": "id", "item": "id", "split": "text"}, optional=["item", "split"])
            rows["path"] = [files.absolute(path.replace("\\", "/"), files.parent(source)) for path in rows["path"]]
        else:
            paths = [path for path in files.expand(source) if path.lower().endswith(_AUDIO) or path == source]
            rows = pd.DataFrame({"path": paths})
        held_out = rows["split"].str.lower() == "test" if "split" in rows else False
        items = rows["item"] if "item" in rows else rows["path"].map(item_of)
        frames.append(pd.DataFrame({"item": items, "path": rows["path"], "held_out": held_out}))
    clips = pd.concat(frames).drop_duplicates(["item", "path"], ignore_index=True)
    if clips.empty:
        raise InputError(
            f"{sources[0]} has no audio files. Give WAV, FLAC, OGG or MP3, or a table with a `path` column."
        )
    for item, same in clips[clips["item"].duplicated(keep=False)].groupby("item"):
        both = " and ".join(same["path"][:2])
        raise InputError(f"{both} would both be item {quote(item)}. Give a table with `item` and `path` columns.")
    return clips
