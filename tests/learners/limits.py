"""Problems for the grower with interaction constraints, and with limits on leaves and gains."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from gpuboost.backend import Screen
from gpuboost.data.interactions import Interactions
from tests.learners.growing import Problem


@dataclass(frozen=True)
class Limited(Problem):
    """All of its columns vary, and have one page."""

    allowed: object = None
    max_leaves: int | None = None
    min_gain: float = 0.0

    def rule(self, xp, directions):
        rule = super().rule(xp, directions)
        if self.allowed:
            own = Interactions(self.allowed, np.arange(self.columns))
            rule = replace(rule, marks=xp.asarray(own.marks), most_marks=own.most_marks)
        return replace(rule, max_leaves=self.max_leaves, min_gain=self.min_gain)


def is_allowed(allowed, inputs):
    """Whether this set of input columns may act together."""
    if isinstance(allowed, str):
        return len(inputs) <= {"no_interactions": 1, "pairwise": 2}[allowed]
    sets = [*map(set, allowed or ())]
    return any(inputs <= own for own in sets) or not any(inputs & own for own in sets)


def leaf_paths(trees):
    """For each leaf, its tree's number, its own, and the columns on its way."""
    pending = [(tree, root, set()) for tree, root in enumerate(trees.roots)]
    while pending:
        tree, at, columns = pending.pop()
        if (child := trees.nodes["child"][at]) == at:
            yield tree, at, columns
        else:
            below = columns | {int(trees.nodes["column"][at])}
            pending += [(tree, child, below), (tree, child + 1, below)]


MANY_SETS = [[*own] for own in combinations(range(9), 3) if sum(own) % 2]  # over 32 of them
SMALL = {"rows": 300, "max_bins": 16}

LIMITED = {
    "no interactions": Limited(**SMALL, allowed="no_interactions", trees=2),
    "pairwise": Limited(**SMALL, allowed="pairwise", depth=5),
    "wide pairwise": Limited(rows=200, columns=35, max_bins=4, depth=3, allowed="pairwise"),
    "sets that overlap": Limited(**SMALL, allowed=[[0, 1], [1, 2]], constrained=True),
    "many sets": Limited(rows=300, max_bins=6, columns=9, allowed=MANY_SETS),
    "two leaves": Limited(**SMALL, max_leaves=2),
    "best first": Limited(**SMALL, max_leaves=7, trees=3, l2=2),
    "pruned early": Limited(**SMALL, max_leaves=12, depth=11, min_rows=2),
    "leaves and signs": Limited(**SMALL, max_leaves=6, constrained=True, depth=5),
    "least gain": Limited(**SMALL, min_gain=20, trees=2, depth=5),
    "no split gains enough": Limited(**SMALL, min_gain=1e6),
    "all at once": Limited(**SMALL, allowed="pairwise", max_leaves=9, min_gain=8, l2=1, depth=7),
}
# These have no naive form.
BY_CHANCE = {
    "drawn": Limited(**SMALL, allowed="pairwise", columns_per_split=2, drawn=250, max_leaves=9),
    "levels": Limited(rows=300, levels=9, allowed=[[0, 2]], max_leaves=5),
    "vector leaves": Limited(**SMALL, width=2, noise=2.0, allowed="pairwise", max_leaves=9),
    "screened": Limited(max_bins=16, allowed="pairwise", max_leaves=6, screen=Screen(4, 0.4)),
    "handed out": Limited(
        max_bins=16, allowed="pairwise", max_leaves=7, depth=6, screen=Screen(3, 0.3)
    ),
}
