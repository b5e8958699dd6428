"""KuaiRand-shaped files, joined and encoded with pandas, in the fields that our preset uses."""

from pathlib import Path

import numpy as np
import pandas as pd

USER = ["user_id", "user_active_degree", "is_live_streamer", "is_video_author"]
USER += ["follow_user_num_range", "fans_user_num_range", "friend_user_num_range"]
ITEM = ["video_id", "author_id", "music_id", "video_type", "upload_type", "music_type", "tag", "video_duration"]
FIELDS = [*USER, "tab", *ITEM]
VALIDATION_FROM, TEST_FROM = 20220427, 20220430


def _file(folder: Path, kind: str) -> Path:
    return min(folder.glob(f"{kind}_*.csv"))


def encode(folder: Path, log: pd.DataFrame) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Each field's codes, and how many it has. Tables are encoded before the join, which is the quick way."""
    items = pd.read_csv(_file(folder, "video_features_basic"), dtype={"tag": str})
    items["tag"] = items["tag"].str.partition(",")[0]
    items["video_duration"] = pd.qcut(items["video_duration"], 32, duplicates="drop")
    codes, sizes = {"tab": log["tab"].to_numpy(np.int32)}, {"tab": 16}
    for table, fields in (pd.read_csv(_file(folder, "user_features")), USER), (items, ITEM):
        rows = pd.Index(table[fields[0]]).get_indexer(log[fields[0]])
        for field in fields:
            found = pd.factorize(table[field])[0].astype(np.int32) + 1
            codes[field], sizes[field] = found[rows], int(found.max()) + 1
    return codes, sizes


def read_log(folder: Path, rows: int | None = None) -> pd.DataFrame:
    return pd.read_csv(
        _file(folder, "log_standard"), usecols=["user_id", "video_id", "date", "tab", "long_view"], nrows=rows
    )
