"""Where a stage's jobs run: here, one after another, or on the workers of a Dask cluster.

A job is its share of the stage's progress, and the arguments of a function that takes an `Advance`
last. No result depends on how the work was cut into jobs.
"""

import time
import warnings
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any, TypeAlias, TypeVar

from typecv_tk import runtime
from typecv_tk.progress import Advance, silent

T = TypeVar("T")
Job: TypeAlias = tuple[int, tuple[Any, ...]]

_POLL_S, _CONNECT_S = 0.02, 10


class Spread:
    """Runs everything in this process."""

    is_local = True

    def cut(self, count: int, per_job: int) -> list[slice]:
        """The items of each job. One device is best served by one large batch."""
        return [slice(0, count)] if count else []

    def run(self, function: Callable[..., T], jobs: Iterable[Job], advance: Advance) -> list[T]:
        return [function(*arguments, advance) for _, arguments in jobs]

    def check_travels(self, name: str, value: object) -> None:
        """Raise now if the user's argument `name` could not reach the jobs."""


class Cluster(Spread):
    """Runs each job on some worker, and again on another if that one dies."""

    is_local = False

    def __init__(self, client: Any):
        self._client = client

    def cut(self, count: int, per_job: int) -> list[slice]:
        return [slice(start, start + per_job) for start in range(0, count, per_job)]

    def check_travels(self, name: str, value: object) -> None:
        import cloudpickle  # as Dask does

        try:
            cloudpickle.dumps(value)
        except Exception as error:
            raise ValueError(
                f"{name} cannot be sent to the workers ({error}): make such objects within the"
                " function"
            ) from error

    def run(self, function: Callable[..., T], jobs: Iterable[Job], advance: Advance) -> list[T]:
        sizes = {}
        try:
            with warnings.catch_warnings():
                # Data that travels within its task outlives any worker, as scattered data does not.
                warnings.filterwarnings("ignore", "Sending large graph")
                for size, arguments in jobs:
                    task = _Task(function, arguments, runtime.chosen_backend())
                    sizes[self._client.submit(task, pure=False)] = size
            results: dict[Any, T] = {}
            while pending := [future for future in sizes if future not in results]:
                # Dask's `wait` needs a default client, and leaks tasks whenever it times out.
                time.sleep(_POLL_S)
                done = [future for future in pending if future.done()]
                results |= {future: future.result() for future in done}
                advance(sum(sizes[future] for future in done))
            return [results[future] for future in sizes]
        finally:
            self._client.cancel(list(sizes))


class _Task:
    """Opaque to Dask, which would search plain arguments for keys of other tasks."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], backend: str | None
    ):
        self.__name__ = function.__name__.lstrip("_")
        self._function, self._arguments, self._backend = function, arguments, backend

    def __call__(self) -> Any:
        runtime.init(self._backend)
        return self._function(*self._arguments, silent)


HERE = Spread()


def spread_over(client: object) -> Spread:
    """For the `client` argument of a public call."""
    if client is None:
        return HERE
    if not all(hasattr(client, name) for name in ("submit", "scheduler_info")):
        raise ValueError(f"client={client!r}: give a dask.distributed.Client, or None")
    return Cluster(client)


def connect(address: str) -> Any:
    """A client of the scheduler at this address."""
    if find_spec("distributed") is None:
        raise ValueError("a scheduler needs Dask: install typecv-tk with its extra, cluster")
    from distributed import Client

    return Client(address, timeout=_CONNECT_S, set_as_default=False)
