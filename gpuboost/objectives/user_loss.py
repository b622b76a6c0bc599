"""Guarded calls to a user's loss object, and searches for its minima."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize.elementwise import bracket_root, find_root

from gpuboost.model.arrays import HostArray
from gpuboost.objectives.scale import median_size, weighted_quantile

ROOT_TOLERANCE = 1e-12

# A search runs from this share of the target's spread to its inverse times the target's size.
SEARCH_MARGIN = 2.0**-10

# A row with no minimum, such as a count of zero, is measured by where this share of its slope is
# left. That is 3 in log-odds.
FLAT_SLOPE = 0.05


class UserLoss:
    """Passes copies, makes one call at a time, and checks the shapes that come back."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self.label = f"objective {getattr(given, '__name__', type(given).__name__)}"
        # A class may have ordinary methods, as well as static ones.
        self._loss = self._instance(given) if isinstance(given, type) else given
        self._lock = threading.Lock()

    def losses(self, y: HostArray, f: Any) -> HostArray:
        return self._call("compute_loss", y, f, y.shape, "a loss for each row")

    def derivatives(self, y: HostArray, f: Any) -> HostArray:
        """Gradients and Hessians, each in the shape of `f`, or else of `y`."""
        wanted = "a gradient array and a Hessian array, with a value for each raw score"
        return self._call("compute_derivatives", y, f, (2, *(np.shape(f) or y.shape)), wanted)

    def require_finite(self, values: HostArray, method: str, y: HostArray, f: HostArray) -> None:
        if len(rows := np.nonzero(~np.isfinite(values))[-min(f.ndim, values.ndim)]):
            raise FloatingPointError(
                f"{method} of {self.label} returned NaN or infinity for y={y[rows[0]]:g} and "
                f"f={np.ravel(f[rows[0]])[0]:g}. Make it finite for every raw score f."
            )

    def best_constant(self, y: HostArray, weights: HostArray | None) -> float:
        """Walks downhill from the best of the guesses that suit the usual links."""
        with np.errstate(all="ignore"):
            median, mean = weighted_quantile(y, weights, 0.5), np.average(y, weights=weights)
            guesses = [median, mean, np.log(mean) if mean > 0 else 1.0, 0.0]
            losses = np.array([np.average(self.losses(y, f), weights=weights) for f in guesses])
        start = float(guesses[np.where(np.isfinite(losses), losses, np.inf).argmin()])
        at_start = np.full(len(y), start)
        self.require_finite(self.losses(y, start), "compute_loss", y, at_start)
        self.require_finite(self.derivatives(y, start), "compute_derivatives", y, at_start)

        @np.vectorize(otypes=[float])
        def slope(f: float) -> Any:
            return np.average(self.derivatives(y, f)[0], weights=weights)

        downhill = -np.sign(slope(start))
        distance = _line_search(lambda step: -downhill * slope(start + downhill * step), y)
        if np.isclose(distance, _search_range(y)[1]):
            raise ValueError(
                f"By its gradient, {self.label} falls without end as f moves from {start:g}. Check "
                "that compute_derivatives returns the derivatives in f, with the right sign."
            )
        return float(start + downhill * distance)

    def row_minima(self, y: HostArray, start: float) -> tuple[HostArray, HostArray]:
        """The best score for each y, and whether it is a minimum or only where the loss is flat."""
        first = self.derivatives(y, start)[0]
        downhill = -np.sign(first)

        def descent(step: HostArray, y: HostArray, direction: HostArray, flat: Any = 0) -> Any:
            return -direction * self.derivatives(y, start + direction * step)[0] - flat

        to_flat = _line_search(descent, y, (y, downhill, FLAT_SLOPE * abs(first)))
        turns = descent(2 * to_flat, y, downhill) < 0
        to_minimum = _line_search(descent, y, (y, downhill * turns))
        return start + downhill * np.where(turns, to_minimum, to_flat), turns

    def _instance(self, kind: type) -> Any:
        try:
            return kind()
        except TypeError as error:
            raise ValueError(
                f"{self.label} is a class that needs arguments ({error}). Pass an instance."
            ) from error

    def _call(
        self, method: str, y: HostArray, f: Any, shape: tuple[int, ...], wanted: str
    ) -> HostArray:
        # Searches probe scores that overflow, so results are checked where they are used.
        with self._lock, np.errstate(all="ignore"):
            result = getattr(self._loss, method)(
                y.copy(), np.full(np.shape(f) or y.shape, f, np.float64)
            )
            try:
                values = np.array(result, np.float64)
            except (TypeError, ValueError):
                found = f"a {type(result).__name__} that is not made of equally long number arrays"
            else:
                if values.shape == shape:
                    return values
                found = f"shape {values.shape}"
        raise ValueError(
            f"{method} of {self.label} must return {wanted}, but for {len(y)} rows it returned "
            f"{found}."
        )


def _search_range(y: HostArray) -> tuple[float, float]:
    """A raw score may be in the target's units, or in none."""
    spread, size = median_size(y - np.median(y), None), float(abs(y).max())
    return min(spread, 1.0) * SEARCH_MARGIN, max(size, 1.0) / SEARCH_MARGIN


def _line_search(descent: Callable[..., Any], y: HostArray, args: tuple[Any, ...] = ()) -> Any:
    """For each element of `args`, the step up to which `descent(step, *args)` stays positive."""
    nearest, furthest = _search_range(y)

    def sign(step: HostArray, *args: HostArray) -> HostArray:
        """Unlike a gradient, it is never NaN or zero, and it always changes within the range."""
        return np.where((step == 0) | ((descent(step, *args) > 0) & (step < furthest)), 1.0, -1.0)

    tolerances = {"xatol": ROOT_TOLERANCE * nearest, "xrtol": ROOT_TOLERANCE}
    with np.errstate(all="ignore"):
        bracket = bracket_root(sign, 0.0, nearest, xmin=0.0, args=args).bracket
        return find_root(sign, bracket, args=args, tolerances=tolerances).bracket[0]
