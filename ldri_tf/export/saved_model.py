"""Write a trained model as a SavedModel, with its warm-up and example requests."""

import keyword
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pydantic_core
from tensorflow_serving.apis import prediction_log_pb2

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import Trained
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.export.catalogues import live_catalogue
from ldri_tf.export.signatures import Signatures
from ldri_tf.features import records
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import ITEM, TIME
from ldri_tf.io import files, stored
from ldri_tf.legacy_keras import saved_model_pb2, tf
from ldri_tf.models.storage import load_method
from ldri_tf.serving import protos
from ldri_tf.serving.tensors import CANDIDATES, DEFAULT, RANK, Arrays, Spec, to_arrays

_WARM_UP_CANDIDATES = 100


def write_export(folder: str, trained: Trained, config: Config, metadata: ExportMetadata) -> None:
    store = trained.features
    last_time = max(split.last_time for split in trained.splits.values())
    items = live_catalogue(store, config, last_time)
    signatures = Signatures(load_method(trained), store, items)
    aliases = _aliases([name for specs in signatures.specs.values() for name in specs])
    traced = {
        name: _trace(function, signatures.specs[name], aliases) for name, function in signatures.functions.items()
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(signatures.state, folder, traced, options)
    _restore_names(f"{folder}/{versions.GRAPH}", aliases)

    requests = _sample_requests(signatures, trained, items, last_time)
    logs = [{"predict_log": {"request": protos.predict_request(*request)}} for request in requests.items()]
    warm_up = [prediction_log_pb2.PredictionLog(**log).SerializeToString() for log in logs]
    records.write_records(f"{folder}/{versions.WARM_UP}", warm_up)
    extra = f"{folder}/{versions.EXTRA}"
    for signature, file in {DEFAULT: "example_request.json", RANK: "example_rank_request.json"}.items():
        row = {
            name: (values[0, :5] if name == CANDIDATES else values[:1][0])
            for name, values in requests[signature].items()
        }
        body = {"signature_name": signature, "instances": [{name: np.array(v).tolist() for name, v in row.items()}]}
        files.write_text(f"{extra}/{file}", pydantic_core.to_json(body, indent=2).decode() + "\n")
    store.copy_to(f"{extra}/features", catalogues=False)
    metadata.live_items = len(items)
    files.write_json(f"{folder}/{versions.METADATA}", metadata.model_dump(exclude={"data": {"__all__": {"shards"}}}))


def _aliases(names: list[str]) -> dict[str, str]:
    """TensorFlow wants each input to be a Python parameter, and distinct whatever its case. A column need not be."""
    aliases: dict[str, str] = {}
    for name in sorted(set(names), key=lambda name: (not name.isidentifier(), not name.islower(), name)):
        alias = re.sub(r"\W|^(?=[\d_])", "x", name.replace(" ", "_"), flags=re.ASCII)
        while keyword.iskeyword(alias) or alias.lower() in ("self", *map(str.lower, aliases.values())):
            alias += "_"
        aliases[name] = alias
    return aliases


def _trace(function: Any, specs: dict[str, Spec], aliases: dict[str, str]) -> Any:
    inputs = {
        name: tf.TensorSpec([None if size < 0 else size for size in spec.shape], spec.dtype, aliases[name])
        for name, spec in specs.items()
    }
    return tf.function(function, autograph=False).get_concrete_function(inputs)


def _restore_names(graph: str, aliases: dict[str, str]) -> None:
    """Give the signatures that servers read the columns' own names."""
    model = saved_model_pb2.SavedModel.FromString(files.read_bytes(graph))
    for signature in model.meta_graphs[0].signature_def.values():
        for name, alias in aliases.items():
            if alias != name and alias in signature.inputs:
                signature.inputs[name].CopyFrom(signature.inputs[alias])
                del signature.inputs[alias]
    with files.replacing(graph) as stream:
        stream.write(model.SerializeToString())


def _sample_requests(signatures: Signatures, trained: Trained, items: pa.Table, time: int) -> dict[str, Arrays]:
    """One request for each signature, from the first user and items, and the commonest context."""
    store, user = trained.features, next(stored.batches(trained.features.catalogue_uri("user")))[:1]
    row = {name: table[name][:1] for table in (user, items) for name in table.column_names} | {TIME: [time]}
    for field in store.schema.of_side("context"):
        if kind_of(field).has_vocabulary and field.size > 1:
            row[field.name] = store.tokens(field)[:1]
    default = to_arrays(pa.table(row), signatures.specs[DEFAULT])
    # NaN is legal for TF Serving, but most JSON tools refuse it.
    default = {name: np.nan_to_num(values) if values.dtype.kind == "f" else values for name, values in default.items()}
    candidates = items[ITEM][:_WARM_UP_CANDIDATES].to_numpy()[None]
    request = to_arrays(pa.table(row).select([TIME]), signatures.specs[RANK]) | {CANDIDATES: candidates}
    return {DEFAULT: default, RANK: {name: default.get(name, values) for name, values in request.items()}}
