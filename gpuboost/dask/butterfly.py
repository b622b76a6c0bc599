"""All-reduce by recursive doubling: in each step, pairs of workers swap what they have so far."""

from collections.abc import Callable
from typing import Any, Protocol

from gpuboost.backend.communicator import Communicator, Value


class Links(Protocol):
    """A worker's way to the others."""

    def check(self) -> None:
        """Raise if the fit has been given up."""

    def swap(self, peer: int, value: Any) -> Any:
        """Hand a value to the worker of that rank, and wait for its own."""


class ButterflyCommunicator(Communicator):
    """Every worker combines the same values in the same order, so even rounding is shared."""

    def __init__(self, links: Links, rank: int, size: int) -> None:
        self._links, self.rank, self.size = links, rank, size
        # The steps take a power of two of workers. Each one too many lets its neighbour stand in.
        self._n_paired = 2 * (size - 2 ** (size.bit_length() - 1))
        self._ranks = [*range(0, self._n_paired, 2), *range(self._n_paired, size)]

    def all_reduce(self, own: Value, combine: Callable[[Value, Value], Value]) -> Value:
        swap, rank = self._links.swap, self.rank
        self._links.check()
        if rank >= self._n_paired:
            return self._exchange(own, combine)
        if rank % 2:
            swap(rank - 1, own)
            total: Value = swap(rank - 1, None)
        else:
            total = self._exchange(combine(own, swap(rank + 1, None)), combine)
            swap(rank + 1, total)
        return total

    def _exchange(self, total: Value, combine: Callable[[Value, Value], Value]) -> Value:
        place = self._ranks.index(self.rank)
        for step in range(self.size.bit_length() - 1):
            peer = self._ranks[place ^ 1 << step]
            other = self._links.swap(peer, total)
            total = combine(total, other) if self.rank < peer else combine(other, total)
        return total
