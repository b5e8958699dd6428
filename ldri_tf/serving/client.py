"""A client for TF Serving and `ldri serve`, over REST or gRPC."""

import math
import time as clock
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ldri_tf.artifacts.model_config import MODEL_NAME
from ldri_tf.errors import InputError, ServingError, examples, quote
from ldri_tf.features.schema import ITEM, OUTPUTS, RECENT_ITEMS, RECENT_TIMES, TIME, USER
from ldri_tf.serving.client_inputs import frame_to_arrays, id_array, per_item_arrays, recent_arrays, row_to_arrays
from ldri_tf.serving.tensors import (
    CANDIDATES,
    DEFAULT,
    KNOWN,
    LENGTH,
    RANK,
    RECOMMEND,
    Arrays,
    Spec,
    check_k,
    per_item_specs,
    specs_of,
)
from ldri_tf.serving.transports import Grpc, Rest

_RETRIES = 3
_CANDIDATES_AT_ONCE, _VALUES_AT_ONCE = 20_000, 200_000


class Client:
    """A client for a ranker that TF Serving or `ldri serve` serves.

    Args:
        address: "http://host:8501" for REST, or "grpc://host:8500". "https" and "grpcs" use TLS.
        model: The name that the server gives it.
        version: A version to call, in place of the highest.
        label: A label to call, such as "stable".
        timeout: The deadline of each request in seconds, its retries included.
        max_rows: The most rows in one request of `score`.
        timezone: The zone of times that are written without one. Without it, such times are refused.

    Raises:
        ServingError: from any call that the server refuses or does not answer.

    Example:
        >>> with ldri_tf.Server("runs/news/export", 0, 0) as server, ldri_tf.Client(server.rest_url) as client:
        ...     ranked = client.rank("003", ["s-001", "s-002"], "2024-04-05T12:00Z")
        >>> list(ranked)
        ['item_id', 'score', 'score_iter', 'matching', 'recency', 'known']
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
        self.timeout, self.max_rows, self.timezone, self._label = timeout, max_rows, timezone, label
        self._specs: dict[str, dict[str, Spec]] = {}

    def status(self) -> list[dict[str, Any]]:
        """Ask which versions are loaded.

        Returns:
            Each version's `version`, `state` and `status`.
        """
        return self._retrying(self._transport.status)

    def metadata(self) -> dict[str, dict[str, Spec]]:
        """Ask what the model takes.

        Returns:
            By signature and input, its `dtype` and `shape`.
        """
        signatures = self._retrying(self._transport.signatures)
        self._specs = {name: specs_of(signature) for name, signature in signatures.items() if not name.startswith("__")}
        return self._specs

    def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Score rows through `serving_default`.

        Args:
            rows: A column for each of its inputs.

        Returns:
            The rows, in order, with the four scores added.
        """

        def call(specs: dict[str, Spec]) -> list[Arrays]:
            inputs, step = frame_to_arrays(rows, specs, self.timezone), self.max_rows
            requests = (
                {name: values[at : at + step] for name, values in inputs.items()} for at in range(0, len(rows), step)
            )
            return [self._predict(DEFAULT, request) for request in requests]

        return rows.assign(**_joined(self._following_versions(DEFAULT, call)))

    def rank(
        self,
        user: Any,
        items: Sequence[Any],
        time: Any = None,
        *,
        recent_items: Sequence[Any] = (),
        recent_times: Sequence[Any] = (),
        **context: Any,
    ) -> pd.DataFrame:
        """Order candidates for a user, through `rank`.

        Args:
            user: The user's id.
            items: The candidates' ids.
            time: Unix seconds, a datetime or an ISO time. Now by default.
            recent_items: Under `activity.recent_items: request`, the user's latest positives, oldest first.
            recent_times: When each of those was. Without them, the items that the model lacks count as just now.
            context: The request's context features, and a sequence like `items` for each per-item feature or
                base score. A feature that is left out is missing.

        Returns:
            `item_id`, the four scores and whether the id is `known`, best first. The index is each one's
            place in `items`.
        """
        items = list(items)
        ids = id_array(items)

        def call(specs: dict[str, Spec]) -> list[Arrays]:
            per_item = per_item_specs(specs)
            shared = {name: value for name, value in context.items() if name not in per_item}
            others = {name: spec for name, spec in specs.items() if name not in per_item}
            request, parts = self._request(others, user, time, recent_items, recent_times, shared), []
            columns = {CANDIDATES: ids} | per_item_arrays(context, per_item, len(items))
            step = min(_CANDIDATES_AT_ONCE, _VALUES_AT_ONCE // max(math.prod(x.shape[1:]) for x in columns.values()))
            for start in range(0, len(items), step):
                some = {name: values[None, start : start + step] for name, values in columns.items()}
                reply = self._predict(RANK, request | some)
                # A server that batches requests pads them.
                parts.append({name: values[:, : some[CANDIDATES].size] for name, values in reply.items()})
            return parts

        parts = self._following_versions(RANK, call)
        scores = _joined(parts)
        if all(KNOWN in part for part in parts):
            scores[KNOWN] = np.concatenate([[], *(part[KNOWN].ravel() for part in parts)]).astype(bool)
        order = np.argsort(-scores["score"], kind="stable")
        ranked = {ITEM: [items[n] for n in order.tolist()]} | {name: values[order] for name, values in scores.items()}
        return pd.DataFrame(ranked, order, copy=False)

    def recommend(
        self,
        user: Any,
        k: int = 10,
        time: Any = None,
        *,
        recent_items: Sequence[Any] = (),
        recent_times: Sequence[Any] = (),
        **context: Any,
    ) -> pd.DataFrame:
        """The best `k` live items that a user has not liked yet, through `recommend`. The rest is as for `rank`.

        Returns:
            `item_id`, `rank` from 1, and `score`. There are fewer than `k` if no more are left.
        """

        def call(specs: dict[str, Spec]) -> Arrays:
            request = self._request(specs, user, time, recent_items, recent_times, context)
            return self._predict(RECOMMEND, request | {LENGTH: np.array([check_k(k)])})

        reply = self._following_versions(RECOMMEND, call)
        ids = [text.decode() if isinstance(text, bytes) else text for text in reply[CANDIDATES][0] if text]
        return pd.DataFrame({ITEM: ids, "rank": np.arange(1, len(ids) + 1), "score": reply["score"][0, : len(ids)]})

    def _request(
        self,
        specs: dict[str, Spec],
        user: Any,
        time: Any,
        recent: Sequence[Any],
        times: Sequence[Any],
        context: dict[str, Any],
    ) -> Arrays:
        """The inputs that describe the user and the moment."""
        given = {USER: user, TIME: int(clock.time()) if time is None else time} | context
        single = {
            name: spec for name, spec in specs.items() if name not in (CANDIDATES, LENGTH, RECENT_ITEMS, RECENT_TIMES)
        }
        if unknown := context.keys() - single.keys():
            raise InputError(f"The model has no context {examples(unknown)}. Its inputs are {examples(single, 40)}.")
        request = row_to_arrays(given, single, self.timezone)
        if RECENT_ITEMS in specs:
            return request | recent_arrays(list(recent), list(times), self.timezone)
        if len(recent):
            raise InputError("The model takes no `recent_items`. Train it with `activity.recent_items: request`.")
        return request

    def _following_versions[T](self, signature: str, call: Callable[[dict[str, Spec]], T]) -> T:
        """Call with the signature's inputs, and again if that fails because a new version takes others."""
        specs = self._specs.get(signature) or self.metadata().get(signature)
        if specs is None:
            raise ServingError(f"The served model has no `{signature}` signature. docs/serving.md says which have one.")
        try:
            return call(specs)
        except (ServingError, InputError) as error:
            if getattr(error, "reason", "refused") != "refused" or self.metadata()[signature] == specs:
                raise
        return call(self._specs[signature])

    def _predict(self, signature: str, inputs: Arrays) -> Arrays:
        return self._retrying(lambda timeout: self._transport.predict(signature, inputs, timeout))

    def _retrying[T](self, call: Callable[[float], T]) -> T:
        """Every call only reads, so one that did not reach the model can be sent again.

        A label can point at an unloaded version until the server next reads its config, so that is waited out.
        """
        deadline, attempt = clock.monotonic() + self.timeout, 0
        while True:
            try:
                return call(max(deadline - clock.monotonic(), 1e-3))
            except ServingError as error:
                pause, attempt = min(0.1 * 2**attempt, 0.5), attempt + 1
                is_moving = self._label and error.reason == "unloaded"
                if (
                    not (is_moving or (error.retryable and attempt <= _RETRIES))
                    or clock.monotonic() + pause >= deadline
                ):
                    raise
                clock.sleep(pause)

    def close(self) -> None:
        """Close the connection. Leaving a `with` block does that too."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _joined(parts: list[Arrays]) -> Arrays:
    return {
        name: np.concatenate([np.zeros(0, np.float32), *(part[name].ravel() for part in parts)]) for name in OUTPUTS
    }
