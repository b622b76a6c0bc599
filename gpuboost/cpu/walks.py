"""Walks from one row to another, in which each step takes one more player's columns."""

from typing import NamedTuple

import numpy as np

from gpuboost.cpu.compiling import fused_kernel, kernel
from gpuboost.cpu.jit import copy
from gpuboost.model.arrays import HostArray


class Steps(NamedTuple):
    """The points that are wanted of some walks. Those of one walk stand together, in order."""

    routes: HostArray  # (walks, 3): the first row, the last row, and the place among the orders
    orders: HostArray  # (orders, players)
    walks: HostArray  # (points,)
    turns: HostArray  # (points,) the place in the order of the last player to have moved


@kernel
def mix_rows(
    steps: Steps, bounds: HostArray, firsts: HostArray, lasts: HostArray, mixed: HostArray
) -> None:
    """The row at each point. Player p has the columns from `bounds[p]` to `bounds[p + 1]`."""
    done = 0
    for i in range(len(mixed)):
        walk, row = steps.walks[i], mixed[i]
        if i == 0 or walk != steps.walks[i - 1]:
            copy(firsts[steps.routes[walk, 0]], len(row), row)
            done = 0
        else:
            copy(mixed[i - 1], len(row), row)
        last, order = lasts[steps.routes[walk, 1]], steps.orders[steps.routes[walk, 2]]
        for player in order[done : steps.turns[i] + 1]:
            for j in range(bounds[player], bounds[player + 1]):
                row[j] = last[j]
        done = steps.turns[i] + 1


@fused_kernel
def project_rows(
    steps: Steps,
    bounds: HostArray,
    firsts: HostArray,
    lasts: HostArray,
    weights: HostArray,
    first_sums: HostArray,
    projected: HostArray,
) -> None:
    """Those rows times `weights`, from `first_sums` on. A step costs only its own columns."""
    done, sums = 0, np.empty(weights.shape[1])
    for i in range(len(projected)):
        walk = steps.walks[i]
        first, last = steps.routes[walk, 0], steps.routes[walk, 1]
        if i == 0 or walk != steps.walks[i - 1]:
            copy(first_sums[first], len(sums), sums)
            done = 0
        for turn in range(done, steps.turns[i] + 1):
            player = steps.orders[steps.routes[walk, 2], turn]
            for j in range(bounds[player], bounds[player + 1]):
                change = lasts[last, j] - firsts[first, j]
                if change != 0:
                    for unit in range(len(sums)):
                        sums[unit] += change * weights[j, unit]
        done = steps.turns[i] + 1
        for unit in range(len(sums)):
            projected[i, unit] = sums[unit]
