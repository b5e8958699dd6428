"""Work on a few parts at a time. Arrow and NumPy release the GIL, so threads use the other cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(4, CORES)


def in_threads[Part, Result](function: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """`map`, in order. Unlike an executor's own, it takes no more parts than it is about to work on."""
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Result]] = deque()
        for part in parts:
            pending.append(pool.submit(function, part))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
