"""Write a trained model as a SavedModel, with its warm-up and example requests."""

import keyword
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pydantic_core
from tensorflow_serving.apis import get_model_metadata_pb2, prediction_log_pb2

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import Trained
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.export.curve_table import curve_table
from ldri_tf.export.live_items import live_catalogue, save_live_ids
from ldri_tf.export.recommend import Recommend
from ldri_tf.export.signatures import Functions, Signatures
from ldri_tf.export.upkeep import upkeep_functions
from ldri_tf.features import records
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import ITEM, TIME
from ldri_tf.io import files, stored
from ldri_tf.io.writing import escape_formulas, write_table
from ldri_tf.legacy_keras import saved_model_pb2, tf
from ldri_tf.models.methods.base_score import BaseScore
from ldri_tf.models.storage import load_method
from ldri_tf.serving import protos
from ldri_tf.serving.tensors import (
    CANDIDATES,
    LENGTH,
    RECOMMEND,
    Arrays,
    Spec,
    per_item_specs,
    to_arrays,
    with_candidates,
)

_WARM_UP_CANDIDATES = 100


def write_export(folder: str, trained: Trained, config: Config, metadata: ExportMetadata) -> None:
    store, exported, last_time = trained.features, versions.features(folder), metadata.logged.last_time
    items = live_catalogue(store, config, last_time)
    method = load_method(trained)
    if isinstance(method, BaseScore):
        table = pa.Table.from_pandas(curve_table(method, store))
        write_table(f"{folder}/{versions.CURVES}", [escape_formulas(table)])
    signatures = Signatures(method, store, items)
    served: Functions = {name: (function, signatures.specs[name]) for name, function in signatures.functions.items()}
    if store.schema.recommends:
        recommend = Recommend(signatures, store, items, config, last_time + 1)
        served[RECOMMEND] = recommend, recommend.specs
        if recommend.retriever:
            stored.save_arrays(exported.retriever_uri, recommend.retriever)
    _save_graph(folder, signatures.state, served, upkeep_functions(signatures))
    specs = {name: inputs for name, (_, inputs) in served.items()}
    _write_requests(folder, specs, _sample_requests(specs, store, items, last_time))

    # What a refresh starts from.
    counted = ["row-keys", "totals"] if signatures.state.activity else []
    store.copy_to(exported.folder, *store.schema.catalogued, *counted, "first-seen")
    files.write_json(f"{folder}/{versions.BOOKMARKS}", trained.bookmarks.model_dump())
    metadata.live_items, metadata.listed = len(items), save_live_ids(exported, items)
    metadata.save(folder)


def _save_graph(folder: str, state: tf.Module, served: Functions, upkeep: Functions) -> None:
    functions = served | upkeep
    aliases = _aliases([name for _, specs in functions.values() for name in specs])
    traced = {name: _trace(function, specs, aliases) for name, (function, specs) in functions.items()}
    tf.saved_model.save(state, folder, traced, tf.saved_model.SaveOptions(experimental_custom_gradients=False))

    model = saved_model_pb2.SavedModel.FromString(files.read_bytes(f"{folder}/{versions.GRAPH}"))
    definitions, hidden = model.meta_graphs[0].signature_def, get_model_metadata_pb2.SignatureDefMap()
    _restore_names(definitions.values(), aliases)
    for name in upkeep:
        hidden.signature_def[name].CopyFrom(definitions[name])
        del definitions[name]
    for path, message in {versions.GRAPH: model, versions.UPKEEP: hidden}.items():
        with files.replacing(f"{folder}/{path}") as stream:
            stream.write(message.SerializeToString())


def _write_requests(folder: str, specs: dict[str, dict[str, Spec]], requests: dict[str, Arrays]) -> None:
    """The warm-up, and an example for each signature."""
    logs = [{"predict_log": {"request": protos.predict_request(*request)}} for request in requests.items()]
    warm_up = [prediction_log_pb2.PredictionLog(**log).SerializeToString() for log in logs]
    records.write_records(f"{folder}/{versions.WARM_UP}", warm_up)
    for signature, request in requests.items():
        lists = [CANDIDATES, *per_item_specs(specs[signature])]
        row = {name: (values[0, :5] if name in lists else values[0]) for name, values in request.items()}
        body = {"signature_name": signature, "instances": [{name: np.array(v).tolist() for name, v in row.items()}]}
        files.write_text(
            f"{folder}/{versions.EXAMPLES[signature]}", pydantic_core.to_json(body, indent=2).decode() + "\n"
        )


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


def _restore_names(signatures: Iterable[Any], aliases: dict[str, str]) -> None:
    """Give the signatures that servers read the columns' own names."""
    for signature in signatures:
        for name, alias in aliases.items():
            if alias != name and alias in signature.inputs:
                signature.inputs[name].CopyFrom(signature.inputs[alias])
                del signature.inputs[alias]


def _sample_requests(
    specs: dict[str, dict[str, Spec]], store: FeatureStore, items: pa.Table, time: int
) -> dict[str, Arrays]:
    """One request for each signature, from the first user and items, and the commonest context."""
    user = next(stored.batches(store.catalogue_uri("user")))[:1]
    row = {name: table[name][:1] for table in (user, items) for name in table.column_names} | {TIME: [time]}
    for field in store.schema.of_side("context"):
        if kind_of(field).has_vocabulary and field.size > 1:
            row[field.name] = store.tokens(field)[:1]
    row |= {LENGTH: [10]} | ({base.name: [0.5]} if (base := store.schema.base_score) else {})
    candidates, requests = items[ITEM][:_WARM_UP_CANDIDATES].to_numpy()[None], {}
    for signature, inputs in specs.items():
        table = pa.table(row)
        request = with_candidates(table, inputs, candidates) if CANDIDATES in inputs else to_arrays(table, inputs)
        # NaN is legal for TF Serving, but most JSON tools refuse it.
        requests[signature] = {name: np.nan_to_num(x) if x.dtype.kind == "f" else x for name, x in request.items()}
    return requests
