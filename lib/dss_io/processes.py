"""Worker processes that take what a notebook defined, send news back, and end with their parent."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from typing import Any

from joblib.externals import loky

# Else glibc maps, and the kernel zeroes, fresh pages for every large temporary tensor.
_REUSE_MEMORY = f"glibc.malloc.mmap_threshold={2**25}:glibc.malloc.trim_threshold={2**28}:glibc.malloc.hugetlb=1"
_news: Any = None


class Pool:
    def __init__(self, count: int, threads: int) -> None:
        self._news = loky.backend.get_context().SimpleQueue()
        limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
        limits["GLIBC_TUNABLES"] = _REUSE_MEMORY
        self.executor = loky.ProcessPoolExecutor(
            count, initializer=_start, initargs=(self._news, os.getpid()), env=limits
        )

    def finish(self, tasks: Iterable[Future], hear: Callable[..., object]) -> None:
        """Wait for them, passing on what they `send`. The first error is raised at once."""
        pending = set(tasks)
        while pending:
            done, pending = wait(pending, 0.2, FIRST_EXCEPTION)
            while not self._news.empty():
                hear(*self._news.get())
            for task in done:
                task.result()


@contextmanager
def started(count: int, threads: int) -> Iterator[Pool]:
    pool = Pool(count, threads)
    try:
        yield pool
    finally:
        pool.executor.shutdown(kill_workers=True)


def send(*news: Any) -> None:
    """From a task, to whoever waits for it."""
    _news.put(news)


def _start(news: Any, parent: int) -> None:
    def end_with_parent() -> None:
        while os.name != "posix" or os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    global _news
    _news = news
    # loky would take a worker's cached data for a leak, and replace the worker after each task.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    threading.Thread(target=end_with_parent, daemon=True).start()
