"""A client for TF Serving and `ldri serve`, over REST or gRPC."""

import time as clock
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.artifacts.model_config import MODEL_NAME
from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError, examples, quote
from ldri_tf.features.schema import ITEM, OUTPUTS, TIME, USER
from ldri_tf.io import cells
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.times import times
from ldri_tf.serving.tensors import CANDIDATES, DEFAULT, RANK, Arrays, Spec, specs_of, to_arrays
from ldri_tf.serving.transports import Grpc, Rest, ServingError

T = TypeVar("T")
_RETRIES = 3
_CANDIDATES_AT_ONCE = 20_000


class Client:
    """
    Args:
        address: "http://host:8501" for REST, or "grpc://host:8500". "https" and "grpcs" use TLS.
        version: A version to call, in place of the highest.
        label: A label to call, such as "stable".
        timeout: The deadline of each request in seconds, its retries included.
        max_rows: The most rows in one request. Keep it within the server's `max_batch_size`.
        timezone: The zone of times that are written without one. Without it, such times are refused.
    """

    def __init__(
        self,
        address: str,
        model: str = MODEL_NAME,
        *,
        version: int | None = None,
        label: str | None = None,
        timeout: float = 10.0,
        max_rows: int = 1024,
        timezone: str | None = None,
    ) -> None:
        scheme = address.partition("://")[0]
        if scheme not in ("http", "https", "grpc", "grpcs"):
            raise InputError(f"{quote(address)} is no address. Write http://host:8501 or grpc://host:8500.")
        self._transport = (Grpc if scheme.startswith("grpc") else Rest)(address, model, version, label)
        self.timeout, self.max_rows, self.timezone = timeout, max_rows, timezone
        self._specs: dict[str, dict[str, Spec]] = {}

    def status(self) -> list[dict[str, Any]]:
        """Each version's `version`, `state` and `status`."""
        return self._retrying(self._transport.status)

    def metadata(self) -> dict[str, dict[str, Spec]]:
        """Each signature's inputs, with their types and shapes."""
        found = self._retrying(self._transport.signatures)
        self._specs = {name: specs_of(signature) for name, signature in found.items() if not name.startswith("__")}
        return self._specs

    def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with their scores. They need a column for each input of `serving_default`."""
        inputs = self._arrays(rows, self._inputs_of(DEFAULT))
        parts = [
            self._predict(DEFAULT, {name: values[start : start + self.max_rows] for name, values in inputs.items()})
            for start in range(0, len(rows), self.max_rows)
        ]
        return rows.assign(**_joined(parts))

    def rank(self, user: Any, items: Sequence[Any], time: Any = None, **context: Any) -> pd.DataFrame:
        """The candidates with their scores, best first. The index is each one's place in `items`.

        `time` is now by default. A context feature that is left out is missing.
        """
        specs = {name: spec for name, spec in self._inputs_of(RANK).items() if name != CANDIDATES}
        if unknown := context.keys() - specs.keys():
            raise InputError(f"The model has no context {examples(unknown)}. Its inputs are {examples(specs, 40)}.")
        given = {USER: user, TIME: int(clock.time()) if time is None else time} | context
        if all(type(value) is {"string": str, "int64": int}.get(specs[name].dtype) for name, value in given.items()):
            request = to_arrays(pa.table({name: [value] for name, value in given.items()}), specs)
        else:
            request = self._arrays(pd.DataFrame([dict.fromkeys(specs) | given]), specs)
        if request[TIME][0] > 1e11:
            raise InputError(f"`time` is {request[TIME][0]}. Give Unix seconds, a datetime or an ISO time.")
        items = list(items)
        ids = np.array([[str(item) for item in items]], object)
        parts = []
        for start in range(0, len(items), _CANDIDATES_AT_ONCE):
            some = ids[:, start : start + _CANDIDATES_AT_ONCE]
            reply = self._predict(RANK, request | {CANDIDATES: some})
            parts.append({name: values[:, : some.size] for name, values in reply.items()})  # A batching server pads.
        scores = _joined(parts)
        order = np.argsort(-scores["score"], kind="stable")
        ranked = {ITEM: [items[n] for n in order.tolist()]} | {name: values[order] for name, values in scores.items()}
        return pd.DataFrame(ranked, order, copy=False)

    def _inputs_of(self, signature: str) -> dict[str, Spec]:
        return (self._specs or self.metadata())[signature]

    def _arrays(self, rows: pd.DataFrame, specs: dict[str, Spec]) -> Arrays:
        blocks = Table([rows], Reading(), list(specs)).blocks()
        parts = [pa.table({name: self._read(block, name, spec) for name, spec in specs.items()}) for block in blocks]
        return to_arrays(pa.concat_tables(parts), specs) if parts else {}

    def _read(self, block: Block, name: str, spec: Spec) -> Any:
        if spec.dtype == "string":
            return block.text(name)
        if len(spec.shape) == 2:
            return cells.vectors(block, name)
        values, fault = (
            times(block, name, self.timezone or "UTC") if spec.dtype == "int64" else cells.numbers(block, name)
        )
        block.refuse(fault)
        if spec.dtype == "int64" and self.timezone is None:
            local = values != times(block, name, "Asia/Tokyo")[0]
            block.refuse(
                fault._replace(rows=local, problem="has no time zone", remedy="Pass the model's `timezone` to Client")
            )
        return values

    def _predict(self, signature: str, inputs: Arrays) -> Arrays:
        try:
            return self._retrying(lambda timeout: self._transport.predict(signature, inputs, timeout))
        except ServingError:
            self._specs = {}  # A new version may take other inputs.
            raise

    def _retrying(self, call: Callable[[float], T]) -> T:
        """Every call only reads, so one that did not reach the model can be sent again."""
        deadline, attempt = clock.monotonic() + self.timeout, 0
        while True:
            try:
                return call(max(deadline - clock.monotonic(), 1e-3))
            except ServingError as error:
                pause, attempt = 0.1 * 2**attempt, attempt + 1
                if not error.retryable or attempt > _RETRIES or clock.monotonic() + pause >= deadline:
                    raise
                clock.sleep(pause)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _joined(parts: list[Arrays]) -> Arrays:
    return {
        name: np.concatenate([np.zeros(0, np.float32), *(part[name].ravel() for part in parts)]) for name in OUTPUTS
    }
