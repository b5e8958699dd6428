"""A few elements at a time in one worker."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.shared import Shared

from ldri_tf.preprocess.job import Job
from ldri_tf.threads import THREADS


class ThreadedDoFn(beam.DoFn):
    """`compute` runs in threads and writes nothing. `emit` takes its results in order, in the bundle's own thread.

    The local runner's own threads would go on writing after one of them had failed.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.shared = job, Shared()

    def compute(self, element: Any, side_input: Any) -> Any:
        raise NotImplementedError

    def emit(self, computed: Any) -> Iterable[Any]:
        return computed

    def start_bundle(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS)
        self._pending: deque[Future[Any]] = deque()

    def process(self, element: Any, side_input: Any, *only_waited_for: Any) -> Iterator[Any]:
        self._pending.append(self._pool.submit(self.compute, element, side_input))
        yield from self._finished(leaving=THREADS - 1)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._finished(leaving=0))
        self._pool.shutdown()

    def _finished(self, leaving: int) -> Iterator[Any]:
        while len(self._pending) > leaving:
            yield from self.emit(self._pending.popleft().result())
