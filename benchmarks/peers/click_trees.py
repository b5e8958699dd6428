"""pandas with LightGBM on simulated clicks: `... fit FOLDER MODEL FROM FROM`, or `... measure FOLDER MODEL RUN`."""

import json
import sys
from pathlib import Path
from typing import Any

import lightgbm
import pandas as pd

import ldri_tf
from benchmarks.peers.boosted_trees import GRID, Rival
from benchmarks.real_logs import measure, with_negatives

_HOUR, _GROUP, _REQUESTS = 3600, 4, 20_000


def rival(folder: Path) -> Rival:
    raw = pd.read_csv(folder / "log_standard_sim.csv", usecols=["user_id", "video_id", "time_ms"], engine="pyarrow")
    log = pd.DataFrame({"user": raw["user_id"], "item": raw["video_id"], "time": raw["time_ms"] // 1000, "label": 1})
    videos = pd.read_csv(folder / "video_features_basic_sim.csv", dtype={"tag": str})
    topics = {"author": videos["author_id"], "tag": videos["tag"].str.partition(",")[0].astype(int)}
    items = pd.DataFrame(topics | {"released": videos["upload_time"]})
    return Rival(log.sort_values("time", ignore_index=True), items, list(topics), _HOUR, threads=0)


def fit(folder: Path, model: str, validation_from: str, test_from: str) -> dict[str, Any]:
    """One setting, on every core, with three other items for each click."""
    trees = rival(folder)
    rows = with_negatives(trees.log[trees.log["time"] < int(test_from)], trees.items, 0, _GROUP)
    is_training = rows["time"] < int(validation_from)
    fitted = trees.fit(rows[is_training], rows[~is_training], 0, [GRID[2] | {"learning_rate": 0.1}])
    fitted.save_model(model)
    return {"trees": fitted.best_iteration}


def measure_both(folder: Path, model: str, run: str) -> dict[str, Any]:
    rows = ldri_tf.load(run).scored()
    rows = rows[rows["request"].isin(rows["request"].drop_duplicates().sample(_REQUESTS, random_state=0))]
    rows = rows.astype({"user": int, "item": int})
    theirs = lightgbm.Booster(model_file=model).predict(rival(folder).features(rows))
    return {"ours": measure(rows, rows["score"], "mrr"), "lightgbm": measure(rows, theirs, "mrr")}


if __name__ == "__main__":
    job: Any = {"fit": fit, "measure": measure_both}[sys.argv[1]]
    print(json.dumps(job(Path(sys.argv[2]), *sys.argv[3:])))
