"""Functions in the SavedModel that change its catalogues. Only a refresh calls them: no server is told of them."""

import functools

from ldri_tf.export.catalogues import extend
from ldri_tf.export.kinds import input_spec
from ldri_tf.export.signatures import Functions, Inputs, Signatures
from ldri_tf.features.schema import IDS, RELEASED
from ldri_tf.legacy_keras import tf
from ldri_tf.models.tensor_ops import TensorOps
from ldri_tf.serving.tensors import Spec


def upkeep_functions(signatures: Signatures) -> Functions:
    """By name, `add_SIDE` and `drop_SIDE` with their inputs."""
    functions: Functions = {}
    for side in signatures.schema.catalogued:
        specs = {IDS[side]: Spec("string")} | {f.name: input_spec(f) for f in signatures.schema.of_side(side)}
        specs |= {RELEASED: Spec("int64")} if side == "item" else {}
        functions[f"add_{side}"] = functools.partial(_add, signatures, side), specs
        functions[f"drop_{side}"] = functools.partial(_drop, signatures, side), {IDS[side]: Spec("string")}
    return functions


def _add(signatures: Signatures, side: str, inputs: Inputs) -> Inputs:
    """Append rows of raw values, and point their ids at them."""
    state, schema = signatures.state, signatures.schema
    features = {field.name: state.encoder(field, inputs[field.name]) for field in schema.of_side(side)}
    rows = state.catalogues[side].add(inputs[IDS[side]], features)
    if side == "item":
        extend(state.starts, schema.intervals.release_position(inputs[RELEASED], TensorOps))
        if schema.recommends:
            extend(state.ids, inputs[IDS[side]])
        if state.activity:
            state.activity.add(inputs)
    return {"rows": rows}


def _drop(signatures: Signatures, side: str, inputs: Inputs) -> Inputs:
    """Make ids unknown."""
    rows = tf.zeros(tf.shape(inputs[IDS[side]]), tf.int32)
    signatures.state.catalogues[side].index.table.insert(inputs[IDS[side]], rows)
    return {"rows": rows}
