"""A SavedModel loaded the way TF Serving loads one: into a session, with its warm-up replayed."""

import functools
import math
import re
from typing import Any, NamedTuple

from tensorflow_serving.apis import get_model_metadata_pb2, prediction_log_pb2

from ldri_tf.artifacts import versions
from ldri_tf.io import files
from ldri_tf.legacy_keras import tf
from ldri_tf.serving import protos
from ldri_tf.serving.tensors import DEFAULT, Arrays, Spec, specs_of

MAX_VALUES = 1 << 20
"""The most values in one input."""
MAX_SCORES = 100_000
_NAMED = ("activity/", "shortlist/")


class Refusal(Exception):
    """A request that cannot be served. `code` is the name of a gRPC status."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def invalid(message: str) -> Refusal:
    return Refusal("INVALID_ARGUMENT", message)


class _Access(NamedTuple):
    reading: tf.Tensor
    given: tf.Tensor
    assigning: tf.Operation


class Servable:
    """One version.

    Args:
        warms_up: Whether to replay its warm-up requests now.
        optimises: Whether to rewrite the graph as TF Serving does, which loads more slowly and serves no faster here.
    """

    def __init__(self, folder: str, warms_up: bool = True, optimises: bool = False) -> None:
        settings = tf.compat.v1.ConfigProto(
            graph_options={"rewrite_options": {"disable_meta_optimizer": not optimises}}
        )
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=settings)
        with files.local_copy(folder) as local, self.session.graph.as_default():
            loaded = tf.compat.v1.saved_model.load(self.session, ["serve"], local)
            self.saver = loaded.saver_def
            self.signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=dict(loaded.signature_def))
            described = protos.as_json(self.signatures)["signature_def"]
            self._specs = {name: specs_of(found) for name, found in described.items() if not name.startswith("__")}
            has_warm_up = files.is_file(uri := f"{local}/{versions.WARM_UP}")
            logs = tf.compat.v1.io.tf_record_iterator(uri) if has_warm_up else []
            self.warm_ups = [prediction_log_pb2.PredictionLog.FromString(log).predict_log.request for log in logs]
        if warms_up:
            self.warm_up(*self._specs)

    def warm_up(self, *signatures: str) -> list[Arrays]:
        """The replies to the stored requests for these signatures."""
        named = ((request.model_spec.signature_name or DEFAULT, request.inputs) for request in self.warm_ups)
        return [self.predict(name, protos.read(inputs)) for name, inputs in named if name in signatures]

    def assign(self, values: Arrays) -> None:
        """Give some of the model's variables other values, by name, in this session."""
        access = {name: self._variables[name] for name in values}
        self.session.run(
            [of.assigning for of in access.values()], {of.given: values[name] for name, of in access.items()}
        )

    def read(self, prefix: str) -> Arrays:
        """The variables whose names begin so, by the rest of their names."""
        chosen = {name: of for name, of in self._variables.items() if name.startswith(prefix)}
        return self.session.run({name.removeprefix(prefix): of.reading for name, of in chosen.items()})

    @functools.cached_property
    def _variables(self) -> dict[str, _Access]:
        """All at once, because each addition to the graph makes the session go over the whole of it again."""
        variables = {}
        with self.session.graph.as_default() as graph:
            for op in graph.get_operations():
                if op.type == "VarHandleOp" and op.name.startswith(_NAMED):
                    handle, given = op.outputs[0], tf.compat.v1.placeholder(op.get_attr("dtype"))
                    reading = tf.raw_ops.ReadVariableOp(resource=handle, dtype=given.dtype)
                    variables[op.name] = _Access(
                        reading, given, tf.raw_ops.AssignVariableOp(resource=handle, value=given)
                    )
        return variables

    def specs(self, signature: str, code: str = "FAILED_PRECONDITION") -> dict[str, Spec]:
        if (signature or DEFAULT) not in self._specs:
            raise Refusal(code, f'Serving signature name: "{signature[:100]}" not found in signature def')
        return self._specs[signature or DEFAULT]

    def check(self, signature: str, shapes: dict[str, Any]) -> None:
        """Refuse inputs that are missing, unknown, of the wrong rank or too large, by their shapes alone."""
        specs = self.specs(signature)
        if shapes.keys() != specs.keys():
            missing, unknown = sorted(specs.keys() - shapes), sorted(shapes.keys() - specs)
            raise invalid(f"Inputs do not match the signature. Missing: {missing}. Unknown: {str(unknown)[:500]}.")
        for name, shape in shapes.items():
            if len(shape) != len(specs[name].shape) or min(shape) < 0:
                raise invalid(f"Input {name} has shape {list(shape)}, and must have {list(specs[name].shape)}.")
            scores = math.prod(max(size, 1) for size, fixed in zip(shape, specs[name].shape, strict=True) if fixed < 0)
            if scores > MAX_SCORES or math.prod(shape) > MAX_VALUES:
                raise invalid(
                    f"Input {name} is over the limit of {MAX_SCORES} scores or {MAX_VALUES} values. Split it."
                )

    def predict(self, signature: str, inputs: Arrays, wanted: list[str] | None = None) -> Arrays:
        self.check(signature, {name: values.shape for name, values in inputs.items()})
        definition = self.signatures.signature_def[signature or DEFAULT]
        if wanted and (len(set(wanted)) < len(wanted) or not set(wanted) <= set(definition.outputs)):
            raise invalid(f"output_filter must name distinct outputs among {sorted(definition.outputs)}.")
        return self.run(definition, inputs, wanted)

    def run(self, definition: Any, inputs: Arrays, wanted: list[str] | None = None) -> Arrays:
        """Call a SignatureDef."""
        feeds = {definition.inputs[name].name: values for name, values in inputs.items()}
        try:
            return self.session.run(
                {name: definition.outputs[name].name for name in wanted or definition.outputs}, feeds
            )
        except (tf.errors.InvalidArgumentError, ValueError) as error:
            found = re.search(r"assertion failed: \[(.*?)\]", str(error))
            raise invalid(found[1] if found else str(error)[:500]) from None
