import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import ldri_tf
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config_file import load_config
from ldri_tf.data.joining import Column
from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.legacy_keras import tf
from ldri_tf.models import embeddings
from ldri_tf.models.activity.rows import load_state, with_activity
from ldri_tf.models.batches import to_tensors
from ldri_tf.models.methods import create_method
from ldri_tf.models.storage import load_method
from ldri_tf.scoring.row_scorer import activity_keys
from ldri_tf.training.descent import Descent
from ldri_tf.training.inputs import Stacked, open_records
from ldri_tf.training.optimizer import Trainer
from ldri_tf.training.warm_start import warm_start
from ldri_tf.workflow.api import run_stages
from tests import support
from tests.support import prepare, python, train


def test_validation_loss_is_the_mean_over_all_rows_of_the_best_epoch(news, tmp_path):
    """Without activity, whose correction for fans moves the curves after training."""
    run_stages(load_config(news), tmp_path, "evaluate")
    model = ldri_tf.load(tmp_path)
    training, rows = model.metrics["training"], model.scored("validation")
    losses = [epoch["validation_log_loss"] for epoch in training["history"]]
    assert training["best_epoch"] == np.argmin(losses) + 1
    assert min(losses) == pytest.approx(log_loss(rows["label"], rows["probability"]), abs=1e-6)


def test_a_killed_training_resumes_to_the_same_model(news_config, news_run, tmp_path, monkeypatch, capsys):
    train_epoch = Descent._train_epoch

    def killed_after_epoch_2(descent, epoch, calls):
        record = train_epoch(descent, epoch, calls)
        if epoch == 2:
            raise KeyboardInterrupt
        return record

    monkeypatch.setattr(Descent, "_train_epoch", killed_after_epoch_2)
    with pytest.raises(KeyboardInterrupt):
        train(news_config, tmp_path)
    monkeypatch.undo()
    log = str(news_config.parent / "interactions.csv")
    np.testing.assert_array_equal(train(news_config, tmp_path).score(log)["score"], news_run.score(log)["score"])
    assert "resuming after epoch 1" in capsys.readouterr().err
    assert len(files.children(str(tmp_path / "model"))) == 2


def test_epochs_in_one_pipeline_are_those_of_their_own_seeds(news, tmp_path):
    with open_records(prepare(news, tmp_path)) as records:

        def users(seed, epochs):
            calls = records.for_training("train", 32, seed, epochs=epochs)
            return [stacked.batches["user_id"].numpy()[: int(count)].tolist() for stacked, count in calls]

        first, second = users(5, 1), users(6, 1)
        assert first != second
        assert users(5, 2) == first + second


def test_records_that_lost_rows_stop_the_training(news, tmp_path):
    prepared = prepare(news, tmp_path)
    files.write_text(prepared.records_uri(prepared.splits["train"].shards[0]), "")
    with pytest.raises(InputError, match="missing or corrupt"):
        train(news, tmp_path, {"training.epochs": 1})


def test_an_epoch_sees_every_row(news, tmp_path):
    prepared = prepare(news, tmp_path)
    with open_records(prepared) as records:
        seen = np.concatenate(
            [s.batches["user_id"].numpy()[: int(n)].ravel() for s, n in records.for_training("train", 64, seed=1)]
        )
        stored = np.concatenate([batch["user_id"] for batch in records.in_order("train").as_numpy_iterator()])
    assert 0 <= len(seen) - len(stored) < 64
    np.testing.assert_array_equal(np.sort(seen[: len(stored)]), np.sort(stored))
    assert (seen[: len(stored)] != stored).mean() > 0.9


@pytest.mark.parametrize("backbone", ["deepfm", "nfm", "afm"])
def test_training_by_value_has_the_gradients_of_training_by_row(news_config, news_run, backbone, monkeypatch):
    exact = {"training.token_dropout": 0, "training.id_dropout": 0, "model.recency_dropout": 0}
    monkeypatch.setattr("ldri_tf.training.token_dropout._MOST_NEW_ITEMS", 0)
    config = load_config(news_config, exact | {"model.backbone": backbone})
    prepared, found = RunFolder(news_run.folder).require(Prepared), []
    with open_records(prepared) as records:
        batch = first_batch(records, 64)
    monkeypatch.setattr(embeddings, "_FIELDS_AT_ONCE", 2)
    for few_values in 0, 1000:
        monkeypatch.setattr(embeddings, "_FEW_VALUES", few_values)
        trainer = Trainer(create_method(prepared.features.schema, config), prepared.features, config.training, 64)
        loss, dense, reads = gradients(trainer, batch)
        tables = [
            sum(tf.math.unsorted_segment_sum(gradient, rows, table.table.shape[0]) for rows, gradient in own)
            for table, own in zip(trainer.tables, reads, strict=True)
        ]
        found.append([loss, *dense, *tables])
    for by_row, by_value in zip(*found, strict=True):
        np.testing.assert_allclose(by_value, by_row, rtol=1e-4, atol=2e-5)


def test_divergence_exports_nothing(news_config, tmp_path, ldri):
    rates = ["--set", "training.learning_rate=1e30", "--set", "training.embedding_learning_rate=1e30"]
    assert "diverged" in ldri("run", news_config, "-o", tmp_path, *rates, status=2).err
    assert not (tmp_path / "export").exists()
    assert not (tmp_path / "model").exists()


def test_awkward_numbers_are_learned_and_everything_may_be_training(news, tmp_path):
    log = news["interactions"]["path"]
    log["huge"] = 1e12 + log["position"]
    log["constant"], log["gappy"] = 5.0, log["position"].where(log.index % 2 == 0)
    log["clicked"] = (log["position"] > 4) ^ (log.index % 10 == 0)
    settings = {"interactions.numeric": ["huge", "constant", "gappy"], "split": {"validation_days": 0, "test_days": 0}}
    model = train(news | {"training": {}}, tmp_path, settings, "export")
    gaps = log[log["gappy"].isna()]
    assert roc_auc_score(gaps["position"] > 4, model.score(gaps)["score"]) > 0.99
    assert list(model.metrics["data"]["splits"]) == ["train"]
    assert (tmp_path / "export/1/saved_model.pb").exists()


def test_the_papers_optimiser_learns(news, tmp_path):
    settings = {"training.embedding_optimizer": "adam", "training.regularization": 0, "training.learning_rate": 0.01}
    model = train(news, tmp_path, settings | {"model.method": "ldri"})
    assert support.trained(model).history[support.trained(model).best_epoch - 1]["validation_auc"] > 0.68


def test_a_warm_start_scores_old_pairs_as_before_and_gives_new_ids_rows(news_run, tmp_path):
    tomorrow = support.news(rows=9000)
    log = tomorrow["interactions"]["path"]
    log["position"] *= 2
    tomorrow["split"] = {"validation_days": 1, "test_days": 0}
    config = load_config(tomorrow, {"training.warm_start": news_run.folder})
    store, old = prepare(config, tmp_path).features, support.trained(news_run).features
    stories, old_stories = (s.tokens(s.schema["item_id"]).to_pylist() for s in (store, old))
    assert set(stories) > set(old_stories)
    assert stories[:20] != old_stories[:20]
    assert store.schema["position"].edges == old.schema["position"].edges
    assert store.schema.interval_rows != old.schema.interval_rows
    method = create_method(store.schema, config)
    warm_start(Trainer(method, store, config.training, 64), store, support.trained(news_run))
    rows = log.sample(500, random_state=0)
    raw = support.raw_rows(news_run, rows)
    batch = to_tensors(store.encode(raw, store.schema.fields))
    expected = news_run.score(rows)
    zeros = tf.zeros(len(rows), tf.int32)
    batch |= {"@interval": expected["release_interval"].to_numpy(np.int32), "@label": zeros, "@day": zeros}
    keys = activity_keys(store.schema, {name: Column(raw[name].combine_chunks()) for name in raw.column_names})
    batch = with_activity(load_state(old), batch | {name: tf.constant(values) for name, values in keys.items()})
    method.selection.assign(load_method(support.trained(news_run)).selection)  # It is fitted again after training.
    np.testing.assert_allclose(method.score(batch)["score"], expected["score"], atol=1e-5)
    assert len(np.unique(batch["item_id"])) > len(old_stories)


def test_a_warm_start_begins_ahead_and_may_name_its_own_folder(news, tmp_path):
    settings = {"training.warm_start": str(tmp_path), "training.epochs": 2}
    cold = support.trained(train(news, tmp_path, settings))
    assert support.trained(train(news, tmp_path, settings)).subfolder == cold.subfolder
    news["interactions"]["path"] = pd.concat([news["interactions"]["path"], news["interactions"]["path"][:50]])
    assert support.trained(train(news, tmp_path, settings)).history[0]["loss"] < cold.history[1]["loss"]


@pytest.mark.parametrize("backfilled", [False, True])
def test_a_warm_start_trains_on_the_new_rows_alone_unless_older_ones_were_added(news, tmp_path, backfilled, capsys):
    log = news["interactions"]["path"].sort_values("seen")
    settings = {"split": {"validation_days": 0, "test_days": 0}, "training.warm_start": str(tmp_path)}
    cut = log["seen"].iloc[-700]  # In the middle of a day.
    before, new = log[log["seen"] <= cut], (log["seen"] > cut).sum()
    train(news, tmp_path, settings | {"interactions.path": before[100 * backfilled :]})
    model = train(news, tmp_path, settings | {"interactions.path": log})
    assert support.trained(model).splits["train"].rows == len(log)
    assert (f"with the {new:,} rows that are new" in capsys.readouterr().err) != backfilled
    with open_records(RunFolder(model.folder).require(Prepared)) as records:
        assert [sum(len(b["@label"]) for b in records.in_order(s)) for s in ("new", "train")] == [new, len(log)]


@pytest.mark.parametrize("split", [{"test_days": 6}, {"random": [6, 1, 3]}])
def test_a_warm_start_may_not_have_seen_the_held_out_rows(news, tmp_path, split):
    news["training"] = {"epochs": 1}
    news_run = train(news, tmp_path / "earlier")
    with pytest.raises(InputError, match="was trained on days that this run holds out"):
        train(news, tmp_path, {"training.warm_start": news_run.folder, "split": split})


def test_an_incompatible_warm_start_is_refused_by_name(news, news_run, tmp_path):
    settings = {"training.warm_start": news_run.folder, "items.numeric": [], "model.embedding_size": 8}
    with pytest.raises(InputError, match=r"'model.embedding_size'.*'words'"):
        train(news, tmp_path, settings)
    assert RunFolder(tmp_path).find(Trained) is None


def first_then_tfrs(first):
    code = f"{first}\nfrom ldri_tf.legacy_keras import tfrs\nprint(tfrs.Model.__mro__[1].__module__)"
    return python("-c", code, check=False, env={"TF_USE_LEGACY_KERAS": "0"})


def test_it_works_after_keras_3_was_imported():
    assert first_then_tfrs("import keras").stdout.startswith("tf_keras")


def test_one_message_says_what_to_do_once_tf_keras_is_keras_3():
    done = first_then_tfrs("import tensorflow as tf; tf.keras.Model")
    assert "set the environment variable TF_USE_LEGACY_KERAS=1" in done.stderr


def test_a_dropped_id_is_hidden_from_every_table(news_config, news_run):
    config = load_config(news_config, {"training.id_dropout": 0.9})
    prepared = RunFolder(news_run.folder).require(Prepared)
    with open_records(prepared) as records:
        batch = first_batch(records, 2048)
    method = create_method(prepared.features.schema, config)
    hidden = []
    for layer, (rows, _) in table_reads(Trainer(method, prepared.features, config.training, 2048), batch):
        if "item_id" in layer.starts and len(rows.shape) == 2:
            hidden.append((rows.numpy() == layer.starts["item_id"]).any(axis=1))
    first, second = (mask for mask in hidden if mask.any())
    assert (first == second).all()
    assert first.mean() == pytest.approx(0.9, abs=0.03)


def first_batch(records, size):
    stacked, _ = next(iter(records.for_training("train", size, 0)))
    return with_activity(records.state, {name: column[0] for name, column in stacked.batches.items()})


def gradients(trainer, batch):
    return trainer.gradients(Stacked({name: column[None] for name, column in batch.items()}, {}), 0, None)


def table_reads(trainer, batch):
    layers = [layer for layer in trainer.method.submodules if isinstance(layer, embeddings.FieldEmbeddings)]
    return [
        (layer, read) for layer, reads in zip(layers, gradients(trainer, batch).reads, strict=True) for read in reads
    ]
