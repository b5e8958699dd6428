"""A run on a log's first days, and refreshes with the rest."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ldri_tf
from ldri_tf.activity.merging import latest
from ldri_tf.activity.timeline import Timeline
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.export import catalogues
from ldri_tf.release.registry import Registry
from ldri_tf.serving.local.session import Servable
from ldri_tf.serving.tensors import RANK, to_arrays
from tests import support


class Site:
    """Simulated files as they stood at `cut`, in a folder with their run."""

    def __init__(self, folder, config, time, released, cut, overrides=()):
        self.folder, self.run, self.config = folder, folder / "run", config
        self.log, self.items = config["interactions"]["path"], config["items"].get("path")
        self.later = self.log[self.log[time] >= cut]
        early = config | {"interactions": config["interactions"] | {"path": self.log[self.log[time] < cut]}}
        if released is not None:
            early["items"] = config["items"] | {"path": self.items[released < cut]}
        overrides = {"interactions.path": str(folder / "interactions*"), "training.epochs": 2} | dict(overrides)
        ldri_tf.run(support.saved(early, folder), self.run, overrides=overrides)
        shutil.copytree(folder, self._pristine)

    @property
    def _pristine(self):
        return self.folder.with_name(f"{self.folder.name}-pristine")

    def reset(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self._pristine, self.folder)
        return self

    def publish_items(self, items=None):
        support.saved({"items": {"path": self.items if items is None else items}}, self.folder)

    def append(self, rows):
        rows.to_csv(self.folder / "interactions.csv", index=False, header=False, mode="a")

    def ranked(self, stories, time, users=("003", "r7", "nobody")):
        servable = Servable(versions.latest(f"{self.run}/export"))
        request = to_arrays(pa.table({"user_id": users, "time": [time] * len(users)}), servable.specs(RANK))
        return servable.predict(RANK, request | {"item_ids": np.array([list(stories)] * len(users), object)})

    def check_offline(self, stories, time):
        """Returns the served scores, which must be those of `Model.score`."""
        users = "003", "r7", "nobody"
        served, rows = self.ranked(stories, time), pd.MultiIndex.from_product([users, stories]).to_frame(False)
        log = self.config["interactions"]
        rows = rows.set_axis(["reader", "story"], axis=1).assign(**{log["time"]: time})
        rows = rows.assign(**dict.fromkeys(log.get("categorical", []) + log.get("numeric", [])))
        np.testing.assert_allclose(served["score"].ravel(), ldri_tf.load(self.run).score(rows)["score"], atol=1e-5)
        return served


@pytest.fixture(scope="module")
def _news(tmp_path_factory):
    config = support.news()
    released = config["items"]["path"]["Published At"].dt.tz_localize("Europe/Berlin")
    return Site(tmp_path_factory.mktemp("site"), config, "seen", released, support.START + pd.Timedelta(days=10))


@pytest.fixture
def site(_news):
    return _news.reset()


END = int((support.START + pd.Timedelta(days=13, hours=1)).timestamp())


def test_a_chain_with_late_repeated_and_unfinished_files_gives_what_one_refresh_does(site):
    stories, rows = site.items["story"], site.later
    assert not site.ranked(stories, END)["known"].all()
    assert not ldri_tf.refresh(site.run)["changed"]
    site.publish_items()
    site.append(rows)
    assert ldri_tf.refresh(site.run)["rows"] == len(rows.drop_duplicates(["reader", "story", "seen"]))
    once = site.check_offline(stories, END)
    assert once["known"].all()

    site.reset()
    site.append(rows[300:600])  # Before their items are in the table, and before the rows that precede them.
    line = rows[600:601].to_csv(index=False, header=False)
    with open(site.folder / "interactions.csv", "a") as log:
        log.write(line[: line.rindex(",", 0, line.rindex(",")) + 1] + ",")  # It has all its cells, but two are empty.
    ldri_tf.refresh(site.run)
    site.publish_items()
    text = (site.folder / "interactions.csv").read_text()
    (site.folder / "interactions.csv").write_text(text[: text.rindex("\n") + 1] + line)
    site.append(rows[601:])
    (site.folder / "interactions-late.csv.gz").write_bytes(gzip.compress(rows[:400].to_csv(index=False).encode()))
    ldri_tf.refresh(site.run)
    site.log.to_parquet(site.folder / "interactions-again.parquet")
    assert not ldri_tf.refresh(site.run)["changed"]
    np.testing.assert_array_equal(site.ranked(stories, END)["score"], once["score"])


def test_refreshed_state_is_that_of_a_log_that_had_the_rows(site, tmp_path):
    site.publish_items()
    site.append(site.later)
    ldri_tf.refresh(site.run)
    refreshed = Snapshot(RunFolder(site.run))
    split = {"validation_from": "2024-03-31", "test_from": "2024-04-01"}
    whole = support.prepare(site.config, tmp_path, {"split": split}).features
    ours, theirs = Timeline(refreshed.trained.features), Timeline(whole)
    for name in "total", "items", "liked", "shown", "pairs":
        found = latest(ours.load(name))
        for key, values in latest(theirs.load(name)).items():
            if key.endswith(("keys", "marks", "item", "age")):
                np.testing.assert_array_equal(found[key], values, key)
            elif key.endswith("sums"):  # The rate that is expected of a period's rows is known only at its end.
                np.testing.assert_allclose(found[key][:, 0], values[:, 0], rtol=1e-4, atol=1e-6, err_msg=key)
                np.testing.assert_allclose(found[key], values, rtol=0.05, atol=0.05, err_msg=key)


def test_changed_and_removed_items_and_bad_rows(site, ldri):
    items = site.items.assign(desk="sport")
    site.publish_items(items)
    live = site.folder / "live.csv"
    items[5:].to_csv(live, index=False)
    wrong_clock = site.later[:1].assign(seen=pd.Timestamp("2025-06-01", tz="UTC"))
    site.append(pd.concat([site.later[:50], site.later[50:51].assign(clicked="maybe"), wrong_clock]))
    outcome = ldri("refresh", site.run, "--set", f"export.live_items={live}", "--json")
    assert (outcome.json["rows"], outcome.json["rejected"], outcome.json["items"]) == (50, 1, 115)
    rejected = pd.read_csv(site.run / "refresh-rejected.csv").iloc[0]
    assert (rejected["row"], rejected["value"]) == (len(site.log) - len(site.later) + 52, "maybe")
    site.check_offline(items["story"][5:], END)
    assert site.ranked(items["story"][:6], END)["known"][0].tolist() == [False] * 5 + [True]

    site.append(site.later[60:70].assign(clicked="maybe"))
    assert "column 'clicked': 'maybe'" in ldri("refresh", site.run, status=2).err
    assert "run `ldri run`" in ldri("refresh", site.run, "--set", "timezone=UTC", status=2).err
    assert versions.numbers(f"{site.run}/export") == [1, 2]


def test_a_refresh_is_the_same_model_to_the_registry(site, ldri):
    base, batches = site.folder / "base", iter(np.array_split(np.arange(len(site.later)), 20))
    easy = {"gate.margin": 1, "gate.tolerance": 1, "gate.slice_tolerance": 1, "gate.max_miscalibration": 9}

    def refresh():
        site.append(site.later.iloc[next(batches)])
        return ldri_tf.refresh(site.run, base)["versions"]

    def labels():
        registry = Registry(str(base))
        return [(version.metadata.model, version.number) for version in (registry.stable, registry.canary)]

    assert "Run `ldri push` first" in ldri("refresh", site.run, "--push", base, status=3).err
    shutil.copytree(site.run / "export", base)
    first = labels()[0][0]
    assert [refresh() for _ in range(3)] == [[2], [3], [4]]
    assert ldri_tf.refresh(site.run, base)["versions"] == []
    assert versions.numbers(str(base)) == versions.numbers(f"{site.run}/export") == [1, 3, 4]

    config = site.run / "config.yaml"
    second = support.trained(ldri_tf.run(shutil.copy(config, site.folder), site.run, overrides={"training.seed": 1}))
    assert refresh() == [5]  # The model that the gate has not seen stays out.
    assert labels() == [(first, 5), (first, 5)]
    assert ldri_tf.push(site.run, base, canary=True, keep=1, overrides=easy)["version"] == 7  # With the latest rows.
    assert refresh() == [8, 9]
    assert labels() == [(first, 8), (second.model, 9)]

    site.publish_items(site.items[:3])
    assert "It lists 3 items" in ldri("refresh", site.run, "--push", base, status=3).err
    site.publish_items()
    assert ldri_tf.rollback(base) == {"version": 10, "copy_of": 8, "withdrew": 9}
    assert refresh() == [11]
    assert labels() == [(first, 11), (first, 11)]
    with pytest.raises(ldri_tf.Refused, match="rolled back"):
        ldri_tf.push(site.run, base, overrides=easy)


def test_a_killed_refresh_leaves_nothing_that_counts(site):
    site.append(site.later)
    Path(site.run / "export/.refreshing/variables").mkdir(parents=True)
    assert ldri_tf.refresh(site.run)["export"].endswith("/2")
    assert not (site.run / "export/.refreshing").exists()


@pytest.mark.parametrize("shape", ["flat, first seen", "large, without activity"])
def test_other_shapes(tmp_path, shape, monkeypatch):
    config, is_flat = support.clicks(3000), shape.startswith("flat")
    log, items = (
        config["interactions"]["path"],
        config["items"]["path"].assign(tags=lambda t: t["desk"].map("{},x".format)),
    )
    config["items"] = config["items"] | {"path": items, "multi_valued": ["tags"]}
    cut, end, overrides = log["time"].iloc[-400], log["time"].iloc[-1] + 60, {"split.test_days": 1}
    if is_flat:
        config["interactions"]["path"] = log.merge(items, on="story", how="left")
        config["items"] = {"first_seen": True, "categorical": ["desk"]}
    else:
        monkeypatch.setattr(catalogues, "CACHED_BYTES", 0)
        overrides |= {"activity.enabled": False, "export.max_scored": 10}
    (tmp_path / "site").mkdir()
    site = Site(tmp_path / "site", config, "time", None if is_flat else items["released"], cut, overrides)
    if not is_flat:
        site.publish_items()
    site.append(site.later)
    ldri_tf.refresh(site.run)
    new = sorted(set(site.later["story"]) - set(log["story"][:-400]))
    served = site.check_offline(new, end)
    assert served["known"].all()
    assert len(set(served["recency"][0])) > 1
    with ldri_tf.Server(site.run / "export", 0, 0) as server, ldri_tf.Client(server.rest_url) as client:
        best = client.recommend("r7", 5, end)
    assert set(best["item_id"]) & set(new)
    assert list(best["item_id"]) == list(ldri_tf.load(site.run).recommend("r7", 5, end)["story"])
