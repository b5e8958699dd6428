"""The paper's own protocol, and its published figures."""

from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.config.data import FEATURE_KINDS
from ldri_tf.config_file import Overrides, load_config
from ldri_tf.data.entity_tables import side_columns
from ldri_tf.features import vocabulary
from ldri_tf.io.tables import Table
from ldri_tf.io.tokens import split_values

_USER_FIELDS = ["user_active_degree", "is_live_streamer", "is_video_author"]
_USER_FIELDS += ["follow_user_num_range", "fans_user_num_range", "friend_user_num_range"]
_ITEM_FIELDS = ["music_id", "tag", "video_type", "upload_type", "music_type"]
MODEL = {
    "matching_loss_weight": 0.6,
    "fusion_weight": 0.5,
    "window": 1,
    "recency_item_id": True,
    "min_interval_rows": 0,
    "expert_hidden": [256, 128],
}
SETTINGS: dict[str, Any] = {
    "interactions.label": {"any_of": ["is_like", "is_comment", "is_follow", "is_forward", "is_profile_enter"]},
    "interactions.random_exposure": None,
    "interactions.request": "user_id",
    "activity.enabled": False,
    **{f"{table}.{kind}": [] for table in ("interactions", "users", "items") for kind in FEATURE_KINDS},
    "users.categorical": _USER_FIELDS,
    "items.categorical": _ITEM_FIELDS,
    "interval": {"unit": "day", "count": 30},
    "vocabulary.min_count": 1,
    "training": {
        "epochs": 48,
        "batch_size": 1024,
        "learning_rate": 1e-4,
        "embedding_optimizer": "adam",
        "regularization": 0,
        "token_dropout": 0,
        "id_dropout": 0,
        "averaging": 0,
    },
}


def paper_config(config: Config, preset: str | None, overrides: Overrides) -> Config:
    """A KuaiRand config with the paper's label, fields, split and training settings, and then the user's overrides."""
    by_date = {"validation_from": "2022-04-29", "test_from": "2022-05-02"}
    split = by_date if preset in ("kuairand-1k", "kuairand-27k") else {"random": [6, 1, 3]}
    config = load_config(load_config(config, SETTINGS | {"split": split}), overrides)
    return load_config(config, {"items.path": _with_commonest_tag(config)}) if config.items.path else config


def _with_commonest_tag(config: Config) -> pd.DataFrame:
    """The item table, where of each item's tags only the one that most items have is left."""
    items = config.items
    columns = [config.id_column("item"), *side_columns(config, "item")]
    blocks = Table(items.path or [], items, columns).blocks()
    table = pa.concat_tables(pa.table({name: block.text(name) for name in columns}) for block in blocks)
    frame = table.to_pandas()
    if "tag" in items.categorical:
        lists = split_values(table["tag"].combine_chunks(), items.separators)
        ranked = vocabulary.total_by(lists.values).sort_by([("count", "descending"), ("token", "ascending")])["token"]
        best = np.full(len(frame), len(ranked))
        np.minimum.at(best, pc.list_parent_indices(lists).to_numpy(), pc.index_in(lists.values, ranked).to_numpy())
        frame["tag"] = np.append(ranked.to_numpy(), "")[best]
    return frame


def published(preset: str | None) -> pd.DataFrame | None:
    """Table 1 of the paper for this preset, indexed by our names for its rows."""
    with resources.files(__package__).joinpath("table_1.csv").open() as file:
        table = pd.read_csv(file, index_col=["preset", "ranker"])
    if preset not in table.index:
        return None
    ks = (5, 10) if preset == "kuairand-pure" else (300, 500)
    names = [f"{metric}@{k}" for metric in ("recall", "map", "paper_ndcg", "hr") for k in ks]
    return table.loc[preset].set_axis([*names, "time"], axis=1)
