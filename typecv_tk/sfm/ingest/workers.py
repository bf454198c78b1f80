"""A thread pool that reads files in parallel, while the calling thread runs their kernels."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from typecv_tk.threads import core_count

T = TypeVar("T")
_Reply = queue.SimpleQueue[Any]

_MAX_THREADS = 32
# What the running jobs may hold between them. More cores need more, or they would stand idle.
_MEMORY_BYTES = 2**28 * min(max(core_count(), 8), _MAX_THREADS)
_POLL_S = 0.05


class Workers:
    """A single-use pool. Requests that jobs `ask` go in batches to `answer`, on the calling thread.

    A batch waits up to `patience_s` for requests from the other running jobs.
    """

    def __init__(self, answer: Callable[[list[Any]], list[Any]], patience_s: float = 0):
        self._answer, self._patience_s = answer, patience_s
        # Holds (question, reply) from `ask`, and the number of each job that ends.
        self._inbox: queue.SimpleQueue[tuple[Any, _Reply] | int] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._memory = threading.Condition()
        self._reserved_bytes = 0

    def run(self, jobs: Sequence[Callable[[], T]], finished: Callable[[int], None]) -> list[T]:
        """The jobs' results; calls `finished(number)` as each ends. An exception cancels all."""
        thread_count = min(core_count(), _MAX_THREADS)
        pool = ThreadPoolExecutor(thread_count, "typecv-reader")
        try:
            futures = [pool.submit(self._work, job, number) for number, job in enumerate(jobs)]
            remaining = len(jobs)
            while remaining:
                for number in self._serve(min(remaining, thread_count)):
                    futures[number].result()
                    finished(number)
                    remaining -= 1
            return [future.result() for future in futures]
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)

    def check(self) -> None:
        """Raises `CancelledError` in the calling job if the run has been stopped."""
        if self._stopped.is_set():
            raise CancelledError

    def ask(self, question: Any) -> Any:
        """Sends a request from a job, and blocks until it is answered."""
        reply: _Reply = queue.SimpleQueue()
        self._inbox.put((question, reply))
        while True:
            with contextlib.suppress(queue.Empty):
                return reply.get(timeout=_POLL_S)
            self.check()

    @contextlib.contextmanager
    def reserved(self, size_bytes: int) -> Iterator[None]:
        """Blocks until the memory budget has room. A job that exceeds the budget runs alone."""
        size_bytes = min(size_bytes, _MEMORY_BYTES)
        with self._memory:
            while self._reserved_bytes + size_bytes > _MEMORY_BYTES:
                self._memory.wait()
            self.check()
            self._reserved_bytes += size_bytes
        try:
            yield
        finally:
            with self._memory:
                self._reserved_bytes -= size_bytes
                self._memory.notify_all()

    def _work(self, job: Callable[[], T], number: int) -> T:
        try:
            return job()
        finally:
            self._inbox.put(number)

    def _serve(self, running: int) -> list[int]:
        """Answers every waiting question at once, and gives the jobs that have ended."""
        messages = []
        with contextlib.suppress(queue.Empty):
            messages.append(self._inbox.get(timeout=_POLL_S))
            deadline = time.monotonic() + self._patience_s
            while len(messages) < running:
                messages.append(self._inbox.get(timeout=max(deadline - time.monotonic(), 0)))
        if asked := [message for message in messages if isinstance(message, tuple)]:
            answers = self._answer([question for question, _ in asked])
            for (_, reply), answer in zip(asked, answers, strict=True):
                reply.put(answer)
        return [message for message in messages if isinstance(message, int)]
