"""Top-10 metrics of one DataFrame, by us and by two libraries: `... ours|pytrec_eval|ranx ROWS`."""

import json
import sys
import time

import numpy as np
import pandas as pd

NAMES = ["recall@10", "map@10", "ndcg@10", "hr@10"]


def scored(rows: int) -> pd.DataFrame:
    """Lists of 100 rows, shuffled, each with a positive and without ties."""
    rng = np.random.default_rng(0)
    order = rng.permutation(rows)
    label = (rng.random(rows) < 0.1) | (order % 100 == 0)
    score = (rng.integers(1000, size=rows) + 300 * label) * 100.0 + order % 100
    return pd.DataFrame(
        {
            "user": order // 100,
            "item": order % 100 + order // 100 % 5000,
            "label": label.astype(np.int8),
            "score": score,
        }
    )


def ours(frame: pd.DataFrame) -> list[float]:
    import ldri_tf

    found = ldri_tf.metrics(frame, k=[10])["aoa"]
    return [found[name] for name in NAMES]


def nested(frame: pd.DataFrame, column: str) -> dict[str, dict[str, float]]:
    frame = frame.sort_values("user")
    users, starts = np.unique(frame["user"], return_index=True)
    items, values, ends = list(map(str, frame["item"].tolist())), frame[column].tolist(), [*starts[1:], len(frame)]
    return {
        str(user): dict(zip(items[a:b], values[a:b], strict=True))
        for user, a, b in zip(users, starts, ends, strict=True)
    }


def by_pytrec_eval(frame: pd.DataFrame) -> list[float]:
    import pytrec_eval

    names = ["recall_10", "map_cut_10", "ndcg_cut_10", "success_10"]
    found = pytrec_eval.RelevanceEvaluator(nested(frame[frame["label"] > 0], "label"), set(names)).evaluate(
        nested(frame, "score")
    )
    return [float(np.mean([user[name] for user in found.values()])) for name in names]


def by_ranx(frame: pd.DataFrame) -> list[float]:
    import ranx

    qrels, run = ranx.Qrels(nested(frame[frame["label"] > 0], "label")), ranx.Run(nested(frame, "score"))
    return list(ranx.evaluate(qrels, run, [name.replace("hr", "hit_rate") for name in NAMES]).values())


if __name__ == "__main__":
    job = {"ours": ours, "pytrec_eval": by_pytrec_eval, "ranx": by_ranx}[sys.argv[1]]
    job(scored(2000))  # Imports, and ranx's compilation, are not timed.
    table = scored(int(sys.argv[2]))
    started = time.perf_counter()
    values = job(table)
    print(json.dumps({"seconds": time.perf_counter() - started, "values": values}))
