"""TF Serving's REST protocol."""

import asyncio
import base64
import binascii
import re
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pydantic_core
from aiohttp import web

from ldri_tf.serving import protos
from ldri_tf.serving.local.repository import Repository
from ldri_tf.serving.local.session import Refusal, Servable, invalid
from ldri_tf.serving.tensors import Spec

MAX_BODY_BYTES = 16 << 20
_PATH = re.compile(
    r"(?i)/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata|)"
)
_JSON_TYPES: dict[str, set[type]] = {"string": {str}, "int64": {int}, "float32": {int, float}, "float64": {int, float}}


def application(repository: Repository, workers: Executor) -> web.Application:
    async def handle(request: web.Request) -> web.Response:
        try:
            if (request.content_length or 0) > MAX_BODY_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
            arguments = repository, request.method, request.path, await request.read()
            status, body = await asyncio.get_running_loop().run_in_executor(workers, _answer, *arguments)
        except web.HTTPRequestEntityTooLarge:
            status, body = 413, _error(f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB. Split the request.")
        except web.RequestPayloadError as error:
            status, body = 400, _error(f"The body cannot be read: {error}")
        return web.Response(body=body, status=status, content_type="application/json")

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_route("*", "/{path:.*}", handle)
    return app


def _error(message: str) -> bytes:
    return pydantic_core.to_json({"error": message.encode(errors="replace").decode()})


def _answer(repository: Repository, method: str, path: str, body: bytes) -> tuple[int, bytes]:
    try:
        found = _PATH.fullmatch(path)
        if not found or method != ("POST" if found["action"].startswith(":") else "GET"):
            raise invalid(f"Malformed request: {method} {path[:200]}")
        spec = found["name"], int(found["version"]) if found["version"] else None, found["label"]
        if not found["action"]:
            return 200, pydantic_core.to_json(protos.as_json(repository.status(*spec)))
        number, servable = repository.find(*spec)
        if method == "POST":
            return 200, pydantic_core.to_json(_predict(servable, body))
        model_spec = {"name": found["name"], "signature_name": "", "version": str(number)}
        metadata = {"signature_def": protos.as_json(servable.signatures)}
        return 200, pydantic_core.to_json({"model_spec": model_spec, "metadata": metadata})
    except Refusal as refusal:
        return 404 if refusal.code == "NOT_FOUND" else 400, _error(str(refusal))


def _predict(servable: Servable, body: bytes) -> dict[str, Any]:
    try:
        request = pydantic_core.from_json(body)  # It refuses more than 200 levels of nesting.
    except ValueError as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise invalid("The body must be an object with exactly one of 'instances' and 'inputs'.")
    signature = request.get("signature_name", "")
    if not isinstance(signature, str):
        raise invalid("'signature_name' must be a string.")
    specs = servable.specs(signature)
    columns = request["inputs"] if "inputs" in request else _columns(request["instances"], specs)
    if not isinstance(columns, dict):
        raise invalid("'inputs' must be an object of named inputs.")
    inputs = {name: _array(name, columns[name], spec) for name, spec in specs.items() if name in columns}
    outputs = {name: values.tolist() for name, values in servable.predict(signature, inputs).items()}
    single = next(iter(outputs.values())) if len(outputs) == 1 else None
    if "inputs" in request:
        return {"outputs": outputs if single is None else single}
    return {
        "predictions": single or [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    }


def _columns(instances: Any, specs: dict[str, Spec]) -> dict[str, list[Any]]:
    if not isinstance(instances, list) or not instances:
        raise invalid("'instances' must be a list of at least one object.")
    for number, instance in enumerate(instances):
        if not isinstance(instance, dict):
            raise invalid(f"Instance {number} is not an object of named inputs.")
        if instance.keys() != specs.keys():
            missing, unknown = sorted(specs.keys() - instance), sorted(instance.keys() - specs)
            raise invalid(
                f"Instance {number} does not match the signature. Missing: {missing}. Unknown: {str(unknown)[:500]}."
            )
    return {name: [instance[name] for instance in instances] for name in specs}


def _array(name: str, value: Any, spec: Spec) -> np.ndarray:
    """JSON as a tensor, with TF Serving's strictness about types."""
    if not isinstance(value, list):
        raise invalid(f"Input {name} must be a list.")
    shape = [len(value)]
    for size in spec.shape[1:]:
        shape.append(max(size, 0) if not value or not isinstance(value[0], list) else len(value[0]))
        if not all(isinstance(row, list) and len(row) == shape[-1] for row in value):
            raise invalid(f"Input {name} must be a list of lists of one length.")
        value = [cell for row in value for cell in row]
    try:
        types = set(map(type, value))
        if spec.dtype == "string" and dict in types:
            types -= {dict}
            value = [base64.b64decode(cell["b64"], validate=True) if isinstance(cell, dict) else cell for cell in value]
        if types <= _JSON_TYPES[spec.dtype]:
            with np.errstate(over="ignore"):
                return np.array(value, object if spec.dtype == "string" else spec.dtype).reshape(shape)
    except (KeyError, TypeError, ValueError, OverflowError, binascii.Error):
        pass
    raise invalid(f"Input {name} has a JSON value that is not of the expected type: {spec.dtype}.")
