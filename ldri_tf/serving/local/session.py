"""A SavedModel loaded the way TF Serving loads one: into a session, with its warm-up replayed."""

import math
import re
from typing import Any

import numpy as np
from tensorflow_serving.apis import get_model_metadata_pb2, prediction_log_pb2

from ldri_tf.artifacts import versions
from ldri_tf.io import files
from ldri_tf.legacy_keras import tf
from ldri_tf.serving import protos
from ldri_tf.serving.tensors import DEFAULT, Arrays, Spec, specs_of

MAX_VALUES = 1 << 20
"""The most values in one input."""
MAX_SCORES = 100_000


class Refusal(Exception):
    """A request that cannot be served. `code` is the name of a gRPC status."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def invalid(message: str) -> Refusal:
    return Refusal("INVALID_ARGUMENT", message)


class Servable:
    def __init__(self, folder: str) -> None:
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with files.local_copy(folder) as local, self.session.graph.as_default():
            definitions = tf.compat.v1.saved_model.load(self.session, ["serve"], local).signature_def
            self.signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=dict(definitions))
            described = protos.as_json(self.signatures)["signature_def"]
            self._specs = {name: specs_of(found) for name, found in described.items() if not name.startswith("__")}
            self.warm_ups = 0
            if files.is_file(f"{local}/{versions.WARM_UP}"):
                for log in tf.compat.v1.io.tf_record_iterator(f"{local}/{versions.WARM_UP}"):
                    request = prediction_log_pb2.PredictionLog.FromString(log).predict_log.request
                    self.predict(request.model_spec.signature_name, protos.read(request.inputs))
                    self.warm_ups += 1

    def assign(self, variable: str, values: np.ndarray) -> None:
        """Give one of the model's variables other values, in this session."""
        with self.session.graph.as_default() as graph:
            given = tf.compat.v1.placeholder(values.dtype)
            assigning = tf.raw_ops.AssignVariableOp(resource=graph.get_tensor_by_name(f"{variable}:0"), value=given)
        self.session.run(assigning, {given: values})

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
        feeds = {definition.inputs[name].name: values for name, values in inputs.items()}
        try:
            return self.session.run(
                {name: definition.outputs[name].name for name in wanted or definition.outputs}, feeds
            )
        except (tf.errors.InvalidArgumentError, ValueError) as error:
            found = re.search(r"assertion failed: \[(.*?)\]", str(error))
            raise invalid(found[1] if found else str(error)[:500]) from None
