"""Plain Python work on the other cores, in forked copies of this process, which already hold all that it needs.

Forking is safe only where no other thread is at work, so there are workers only inside `allowed`. They never use torch.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 8
_LEAST_SHARE = 50  # items of a worker, for which it is worth starting

_workers: ContextVar[int] = ContextVar("workers", default=0)
_work: Callable[[Any], Any]  # in a worker


@contextmanager
def allowed(cores: int) -> Iterator[None]:
    """Inside, this thread may use that many cores. Only on Linux does a process with threads survive a fork."""
    before = _workers.set(min(cores, _MOST_WORKERS) if cores > 1 and sys.platform == "linux" else 0)
    try:
        yield
    finally:
        _workers.reset(before)


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but the workers are at the next items while the caller uses a result."""
    return _forked(work, items, _workers.get()) if _workers.get() else map(work, items)


def spread(work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]) -> list[Result]:
    """`work(items)`, which gives one result for each item, with every worker doing its share."""

    def share(first: int) -> list[Result]:
        return work(items[first::count])

    if (count := min(_workers.get(), len(items) // _LEAST_SHARE)) < 2:
        return work(items)
    shares = list(_forked(share, range(count), count))
    return [shares[index % count][index // count] for index in range(len(items))]


def _forked(work: Callable[[Item], Result], items: Iterable[Item], count: int) -> Iterator[Result]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (work,))
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(_do, item))
            if len(running) > count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool as error:
        raise OSError(
            "A worker process was killed, perhaps for lack of memory. OMP_NUM_THREADS=1 does the work without any."
        ) from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _begin(work: Callable[[Any], Any]) -> None:
    """A worker never outlives its parent, and leaves the signals to it, since it may have a checkpoint to save.

    Only the parent's own SIGTERM ends it, which is how a pool stops the other workers once one has died.
    """
    global _work
    _work = work
    _workers.set(0)
    gc.freeze()  # a collection would copy every page of the parent
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # in the threads below too
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for watch in (_end_with_parent, _obey_parent):
        threading.Thread(target=watch, daemon=True).start()


def _obey_parent() -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(1)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(item: Any) -> Any:
    return _work(item)
