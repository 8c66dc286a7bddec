"""The one seam to other processes: a `concurrent.futures.Executor`, which on a cluster is Dask's."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_CONNECT_SECONDS = 10


class ClusterError(Exception):
    """The cluster cannot be reached, or has lost the work."""


def result_of(future: Future[R]) -> R:
    """Its result, waited for so that Ctrl-C is heard: polars's handler resumes a wait with no timeout."""
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


@dataclass
class Workers:
    """The processes that share the work. With no executor, it is done in this one."""

    executor: Executor | None = None
    count: int = 1
    # Dask's own, for its data frames.
    client: Any = None

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Apply `work` to each item. Results come in order, with only a few waiting at a time."""
        if self.executor is None:
            yield from map(work, items)
            return
        waiting: deque[Future[R]] = deque()
        try:
            for item in items:
                waiting.append(self.executor.submit(work, item))
                if len(waiting) > 2 * self.count:
                    yield result_of(waiting.popleft())
            while waiting:
                yield result_of(waiting.popleft())
        except Exception as failure:
            if type(failure).__module__.startswith(("distributed", "concurrent")):
                raise ClusterError(f"the cluster lost the work: {failure}") from None
            raise
        finally:
            for future in waiting:
                future.cancel()

    def __reduce__(self) -> tuple[Any, ...]:
        """On a worker, work is done there."""
        return Workers, ()


@contextmanager
def workers_at(cluster: object) -> Iterator[Workers]:
    """The workers of `cluster`, which is None, "local", a scheduler's address or a Dask client.

    What is started here is stopped here.
    """
    with ExitStack() as started:
        if cluster is None:
            workers = Workers()
        elif isinstance(cluster, str):
            workers = _workers_of(started.enter_context(_client(cluster, started)))
        else:
            workers = _workers_of(cluster)
        try:
            yield workers
        finally:
            # Whatever still holds these workers does its work in this process from now on.
            workers.executor = None
            workers.client = None


def _workers_of(client: Any) -> Workers:
    threads = 0
    if hasattr(client, "get_executor"):
        threads = sum(client.nthreads().values())
    if not threads:
        raise ClusterError("the cluster has no workers; give a Dask client, its address, or local")
    return Workers(executor=client.get_executor(pure=False), count=threads, client=client)


def _client(address: str, started: ExitStack) -> Any:
    """A Dask client for `address`. A local cluster is started first, for `started` to stop."""
    from distributed import Client, LocalCluster

    if address == "local":
        settings = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "threads_per_worker": 1,
            "silence_logs": 50,
        }
        pages = {"dashboard_address": "127.0.0.1:0"}
        address = started.enter_context(
            LocalCluster(n_workers=os.cpu_count(), scheduler_kwargs=pages, **settings)
        )
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise ClusterError(f"cannot reach the cluster: {failure}") from None
