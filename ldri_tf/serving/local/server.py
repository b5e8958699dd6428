"""`ldri serve`: TF Serving's two ports, for machines where its image cannot run."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from aiohttp import web

from ldri_tf import progress
from ldri_tf.artifacts import versions
from ldri_tf.errors import InputError
from ldri_tf.io import files

_POLL_SECONDS = 0.25
_WORKERS = 4


class Server:
    """Serves the numbered versions under `base` as the model "ldri", from background threads, until `stop`.

    Args:
        base: A run's export/ folder, or a base path that `push` fills.
        rest_port: 0 takes any free port, and `rest_url` says which.
        grpc_port: The same, with `grpc_url`.
        host: The address to listen on. There is no authentication.

    Example:
        >>> with ldri_tf.Server("runs/news/export", rest_port=0, grpc_port=0) as server:
        ...     ldri_tf.Client(server.rest_url).status()[0]["state"]
        'AVAILABLE'
    """

    def __init__(
        self, base: str | os.PathLike[str], rest_port: int = 8501, grpc_port: int = 8500, host: str = "127.0.0.1"
    ) -> None:
        base = files.absolute(base)
        if not versions.complete(base):
            hint = f" Did you mean {base}/export?" if versions.complete(f"{base}/export") else ""
            raise InputError(f"{base} has no numbered version with a {versions.GRAPH}. Give a run's export/.{hint}")

        from ldri_tf.serving.local import grpc_api, rest_api
        from ldri_tf.serving.local.repository import Repository

        self.repository = Repository(base)
        self._stopped, self._loop = threading.Event(), asyncio.new_event_loop()
        self._workers, self._problem = ThreadPoolExecutor(_WORKERS), ""
        self._refresh()
        if not self.repository.state.loaded:
            raise InputError(f"No version under {base} loads. {self._problem or 'Export the model again.'}")
        self._grpc = grpc_api.create_server(self.repository, self._workers)
        self._rest = web.AppRunner(rest_api.application(self.repository, self._workers), access_log=None)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        name = f"[{host}]" if ":" in host else host
        try:
            asyncio.run_coroutine_threadsafe(self._listen(host, rest_port), self._loop).result()
            self.grpc_url = f"grpc://{name}:{self._grpc.add_insecure_port(f'{name}:{grpc_port}')}"
        except (OSError, RuntimeError):
            self.stop()
            raise InputError(
                f"Cannot listen on {host}, ports {rest_port} and {grpc_port}. Stop what uses them, "
                "or choose others with --rest-port and --grpc-port."
            ) from None
        self.rest_url = f"http://{name}:{self._rest.addresses[0][1]}"
        self._grpc.start()
        threading.Thread(target=self._poll, daemon=True).start()

    async def _listen(self, host: str, port: int) -> None:
        await self._rest.setup()
        await web.TCPSite(self._rest, host, port).start()

    def _refresh(self) -> None:
        try:
            self.repository.refresh()
        except Exception as error:  # A broken config or an unreachable store must not stop what is serving.
            if self._problem != (problem := str(error)):
                self._problem = problem
                progress.say(f"serve: {problem}")

    def _poll(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            self._refresh()

    def stop(self) -> None:
        """Finish the requests under way, and close both ports."""
        if not self._stopped.is_set():
            self._stopped.set()
            self._grpc.stop(5).wait()
            asyncio.run_coroutine_threadsafe(self._rest.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._workers.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
