"""TF Serving's gRPC protocol: Predict, GetModelMetadata and GetModelStatus."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import grpc
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from ldri_tf.legacy_keras import tf
from ldri_tf.serving import protos
from ldri_tf.serving.local.repository import Repository
from ldri_tf.serving.local.rest_api import MAX_BODY_BYTES
from ldri_tf.serving.local.session import Refusal, invalid
from ldri_tf.serving.tensors import DEFAULT


def create_server(repository: Repository, workers: Executor) -> Any:
    # By default gRPC would share a port with another server, and each would get some of the requests.
    options = [("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)]
    server, services = grpc.server(workers, options=options), _Services(repository)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(services, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(services, server)
    return server


def _call(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    @functools.wraps(method)
    def answer(self: Any, request: Any, context: Any) -> Any:
        try:
            return method(self, request)
        except Refusal as refusal:
            context.abort(grpc.StatusCode[refusal.code], str(refusal))

    return answer


def _wanted(request: Any) -> tuple[str, int | None, str]:
    spec = request.model_spec
    return spec.name, spec.version.value if spec.HasField("version") else None, spec.version_label


class _Services(prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer):
    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @_call
    def Predict(self, request: Any) -> Any:
        number, servable = self.repository.find(*_wanted(request))
        signature = request.model_spec.signature_name or DEFAULT
        # Before any tensor is built: a few bytes can declare a shape of any size.
        servable.check(
            signature, {name: [dim.size for dim in t.tensor_shape.dim] for name, t in request.inputs.items()}
        )
        for name, spec in servable.specs(signature).items():
            if request.inputs[name].dtype != tf.as_dtype(spec.dtype).as_datatype_enum:
                raise invalid(f"Input {name} must be of type {spec.dtype}.")
        try:
            inputs = protos.read(request.inputs)
        except ValueError:
            raise invalid("An input's values do not fit its shape.") from None
        served = {"name": request.model_spec.name, "version": {"value": number}, "signature_name": signature}
        reply = predict_pb2.PredictResponse(model_spec=served)
        protos.fill(reply.outputs, servable.predict(signature, inputs, list(request.output_filter)))
        return reply

    @_call
    def GetModelMetadata(self, request: Any) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid('metadata_field must be ["signature_def"].')
        number, servable = self.repository.find(*_wanted(request))
        spec = {"name": request.model_spec.name, "version": {"value": number}}
        reply = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=spec)
        reply.metadata["signature_def"].Pack(servable.signatures)
        return reply

    @_call
    def GetModelStatus(self, request: Any) -> Any:
        return self.repository.status(*_wanted(request))
