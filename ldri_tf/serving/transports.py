"""The client's two ways to reach a server. Both give the same values and raise the same error."""

from typing import Any

import numpy as np
import pydantic_core
import requests

from ldri_tf.errors import ServingError
from ldri_tf.serving.tensors import CANDIDATES, Arrays


def _reason(message: str | None) -> str:
    return "unloaded" if "Servable not found" in (message or "") else "refused"


class Rest:
    def __init__(self, address: str, model: str, version: int | None, label: str | None) -> None:
        which = f"/versions/{version}" if version is not None else f"/labels/{label}" if label else ""
        self.url, self.session = f"{address.rstrip('/')}/v1/models/{model}{which}", requests.Session()
        # Read the proxy and certificate settings once. Requests would read them for every call.
        self.settings = self.session.merge_environment_settings(self.url, {}, None, None, None)
        self.session.trust_env = False

    def _call(self, suffix: str, timeout: float, body: Any = None) -> Any:
        url, data = self.url + suffix, body and pydantic_core.to_json(body)
        try:
            reply = self.session.request("POST" if data else "GET", url, data=data, timeout=timeout, **self.settings)
        except requests.Timeout:
            raise ServingError(f"{url} did not answer before the deadline. Raise `timeout`.", "late") from None
        except requests.RequestException as error:
            advice = "Is the server running, and is this its REST port?"
            raise ServingError(f"{url} cannot be reached ({type(error).__name__}). {advice}", "unavailable") from None
        if not reply.ok:
            reason = "unavailable" if reply.status_code in (502, 503) else _reason(reply.text)
            raise ServingError(f"{url} answered {reply.status_code}: {reply.text[:600]}", reason)
        try:
            return pydantic_core.from_json(reply.content)
        except ValueError:
            raise ServingError(f"{url} did not answer with JSON. Is it a model server?") from None

    def predict(self, signature: str, inputs: Arrays, timeout: float) -> Arrays:
        body = {"signature_name": signature, "inputs": {name: values.tolist() for name, values in inputs.items()}}
        outputs = self._call(":predict", timeout, body)["outputs"]
        return {name: np.array(v, object if name == CANDIDATES else np.float32) for name, v in outputs.items()}

    def status(self, timeout: float) -> list[dict[str, Any]]:
        return self._call("", timeout)["model_version_status"]

    def signatures(self, timeout: float) -> dict[str, Any]:
        return self._call("/metadata", timeout)["metadata"]["signature_def"]["signature_def"]

    def close(self) -> None:
        self.session.close()


class Grpc:
    """TF Serving's stubs import TensorFlow, so they are loaded only for a gRPC client."""

    def __init__(self, address: str, model: str, version: int | None, label: str | None) -> None:
        import grpc

        from ldri_tf.serving import protos

        self.address, self.protos, self.failure = address, protos, grpc.RpcError
        which = {"version": {"value": version}} if version is not None else {"version_label": label} if label else {}
        self.spec = {"name": model} | which
        options = [("grpc.max_receive_message_length", -1), ("grpc.initial_reconnect_backoff_ms", 100)]
        scheme, _, target = address.partition("://")
        secure = scheme == "grpcs"
        self.channel = (
            grpc.secure_channel(target, grpc.ssl_channel_credentials(), options)
            if secure
            else grpc.insecure_channel(target, options)
        )
        self.prediction = protos.PredictionStub(self.channel)

    def _call(self, method: Any, request: Any, timeout: float) -> Any:
        try:
            return method(request, timeout=timeout)
        except self.failure as error:
            code = error.code().name
            advice = {
                "UNAVAILABLE": " Is the server running, and is this its gRPC port?",
                "DEADLINE_EXCEEDED": " It did not answer before the deadline. Raise `timeout`.",
            }.get(code, "")
            reason = {"UNAVAILABLE": "unavailable", "DEADLINE_EXCEEDED": "late"}.get(code, _reason(error.details()))
            raise ServingError(f"{self.address} answered {code}: {error.details()}.{advice}", reason) from None

    def predict(self, signature: str, inputs: Arrays, timeout: float) -> Arrays:
        request = self.protos.predict_request(signature, inputs, self.spec)
        return self.protos.read(self._call(self.prediction.Predict, request, timeout).outputs)

    def status(self, timeout: float) -> list[dict[str, Any]]:
        request = self.protos.StatusRequest(model_spec=self.spec)
        reply = self._call(self.protos.ModelStub(self.channel).GetModelStatus, request, timeout)
        return self.protos.as_json(reply)["model_version_status"]

    def signatures(self, timeout: float) -> dict[str, Any]:
        request = self.protos.MetadataRequest(model_spec=self.spec, metadata_field=["signature_def"])
        packed = self._call(self.prediction.GetModelMetadata, request, timeout).metadata["signature_def"]
        return self.protos.as_json(packed)["signature_def"]

    def close(self) -> None:
        self.channel.close()
