"""Arrays that leave the device together, when the first of them is needed."""

from collections.abc import Callable, Sequence
from threading import Lock

from gpuboost.backend import Backend
from gpuboost.model.arrays import Array, HostArray


class Downloads:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, Lock()
        self._waiting: list[list[Array]] = []

    def later(self, arrays: Sequence[Array]) -> Callable[[], list[HostArray]]:
        """A function that gives these arrays on the host. Its wait also brings all the others."""
        self._waiting.append(own := [*arrays])

        def get() -> list[HostArray]:
            with self._lock:
                if any(each is own for each in self._waiting):
                    self._fetch()
            return own

        return get

    def _fetch(self) -> None:
        fetched = iter(self._backend.to_host([array for own in self._waiting for array in own]))
        for own in self._waiting:
            own[:] = [next(fetched) for _ in own]
        self._waiting.clear()
