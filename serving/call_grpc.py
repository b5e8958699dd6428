"""Send an export's example `rank` request with TF Serving's own stubs, without this package.

python serving/call_grpc.py runs/demo/export/1 [localhost:8500]
"""

import json
import sys
from pathlib import Path

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

export, address = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "localhost:8500"
row = json.loads((export / "assets.extra" / "example_rank_request.json").read_text())["instances"][0]

request = predict_pb2.PredictRequest(model_spec={"name": "ldri", "signature_name": "rank"})
for name, value in row.items():
    request.inputs[name].CopyFrom(tf.make_tensor_proto([value], tf.int64 if name == "time" else None))

with grpc.insecure_channel(address) as channel:
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=10)
print(dict(zip(row["item_ids"], reply.outputs["score"].float_val, strict=False)))
