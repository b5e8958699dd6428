"""Arrays to and from TF Serving's messages, which need TensorFlow's own."""

from typing import Any

import numpy as np
from google.protobuf import json_format
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from ldri_tf.artifacts.model_config import MODEL_NAME
from ldri_tf.legacy_keras import tf
from ldri_tf.serving.tensors import Arrays

PredictionStub = prediction_service_pb2_grpc.PredictionServiceStub
ModelStub = model_service_pb2_grpc.ModelServiceStub
StatusRequest = get_model_status_pb2.GetModelStatusRequest
MetadataRequest = get_model_metadata_pb2.GetModelMetadataRequest

_FIELDS = {
    tf.bool: "bool_val",
    tf.string: "string_val",
    tf.int64: "int64_val",
    tf.float32: "float_val",
    tf.float64: "double_val",
}


def fill(tensors: Any, arrays: Arrays) -> None:
    """Put arrays into a map of TensorProtos, in the typed fields that TF Serving replies with."""
    for name, array in arrays.items():
        dtype, tensor, values = tf.as_dtype(array.dtype), tensors[name], array.ravel().tolist()
        tensor.dtype = dtype.as_datatype_enum
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        getattr(tensor, _FIELDS[dtype]).extend(map(tf.compat.as_bytes, values) if dtype == tf.string else values)


def read(tensors: Any) -> Arrays:
    return {name: np.asarray(tf.make_ndarray(tensor)) for name, tensor in tensors.items()}


def predict_request(signature: str, inputs: Arrays, spec: dict[str, Any] | None = None) -> Any:
    request = predict_pb2.PredictRequest(model_spec=(spec or {"name": MODEL_NAME}) | {"signature_name": signature})
    fill(request.inputs, inputs)
    return request


def as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
