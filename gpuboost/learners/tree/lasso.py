"""Many small quadratics with an L1 penalty, minimised together on the host."""

import numpy as np

from gpuboost.model.arrays import HostArray

# A softmax Hessian is singular. This share of its largest entry makes it definite.
RIDGE = 1e-10
MOST_PASSES = 100


def minimise_quadratics(a: HostArray, g: HostArray, l1: HostArray) -> HostArray:
    """For each (K, K) matrix of `a` and row of `g`, the x that minimises gᵀx + ½xᵀax + l1·|x|.

    Coordinate descent alone crawls when `a` is nearly singular. So here it only finds which entries
    are not zero, and their signs. Given those, the minimum is a linear solve away.
    """
    identity = np.eye(g.shape[1])
    a = a + RIDGE * a.max(axis=(1, 2), keepdims=True) * identity
    if not l1.any():
        return _solve(a, -g)
    l1, x = np.broadcast_to(l1, g.shape[1]), np.zeros_like(g)
    for _ in range(MOST_PASSES):
        _sweep(a, g, l1, x)
        for _ in range(len(l1)):
            signs = np.sign(x)
            is_free = signs != 0
            system = np.where(is_free[:, None] & is_free[..., None], a, identity)
            move = _solve(system, -(g + l1 * signs) * is_free) - x
            # Stop where the first entry reaches zero, since its penalty turns there.
            crosses = signs * (x + move) < 0
            reach = np.divide(x, -move, out=np.ones_like(x), where=crosses)
            shortest = reach.min(axis=1, keepdims=True)
            x = np.where(crosses & (reach == shortest), 0, x + shortest * move)
            if not crosses.any():
                break
        slopes = g + np.einsum("nij,nj->ni", a, x)
        tolerance = 1e-9 * np.abs(g).max(axis=1, keepdims=True)
        if not crosses.any() and ((x != 0) | (np.abs(slopes) <= l1 + tolerance)).all():
            break
    return x


def _solve(a: HostArray, b: HostArray) -> HostArray:
    return np.linalg.solve(a, b[..., None])[..., 0]


def _sweep(a: HostArray, g: HostArray, l1: HostArray, x: HostArray) -> None:
    for k in range(len(l1)):
        x[:, k] = 0
        slope = g[:, k] + np.vecdot(a[:, k], x)
        x[:, k] = (slope.clip(-l1[k], l1[k]) - slope) / a[:, k, k]
