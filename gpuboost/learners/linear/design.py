"""What a Gaussian process reads of the sampled rows: lines, points for its kernel, and levels."""

import numpy as np

from gpuboost.data.scaling import LARGEST
from gpuboost.data.view import DataView
from gpuboost.inference.gaussian_process import warp
from gpuboost.learners.gains import best_columns
from gpuboost.learners.linear.evidence import BayesianRidge, standardised
from gpuboost.learners.linear.levels import strongest, unclipped
from gpuboost.learners.linear.tails import FARTHEST_Z
from gpuboost.learners.linear.warps import fit_warps
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Scaling

# Those that trees have gained most from: for lines, for the kernel, and to be tried as levels.
MOST_COLUMNS, MOST_KERNEL_COLUMNS, MOST_NUMBERED = 512, 64, 16

# A warped column gets a line of its own if it correlates less than this with the plain one.
ALIKE = 0.995
# In a forecast, a column counts as time if it correlates so well with the order of the rows.
LIKE_TIME = 0.85


def candidates(data: DataView, gains: HostArray) -> Scaling:
    """The best columns, and then each category of many levels, with its code plus one as z."""
    scaling = data.scaling_in_range(fenced=False)
    columns = np.array([j for j in data.code_columns if data.level_columns()[j]], np.uint32)
    ones = np.ones(len(columns))
    codes = Scaling(columns, -ones, LARGEST * ones, -ones, ones)
    return Scaling.join([scaling.take(best_columns(scaling.columns, gains, MOST_COLUMNS)), codes])


class Design:
    """From the z of the `candidates`. All features are standardised, but for the levels.

    A column whose levels get effects loses its target means. Those are of other rows, so that the
    two together would give away a row's own target.
    """

    def __init__(
        self,
        data: DataView,
        scaling: Scaling,
        z: HostArray,
        y: HostArray,
        gains: HostArray,
        *,
        is_measured: bool = False,
    ) -> None:
        """If y `is_measured`, it says enough to tell which few lines matter. Classes do not."""
        is_code, means = np.isin(scaling.columns, [*data.code_columns]), data.level_columns()
        plain = scaling.columns[~is_code]
        numbers = best_columns(plain[np.isin(plain, [*means])], gains, MOST_NUMBERED)
        named, numbered = np.flatnonzero(is_code), plain.searchsorted(numbers)
        self.factors = strongest(z, y, named, numbered, is_forward=data.is_forward)
        self.coded = unclipped(scaling[np.array([own.place for own in self.factors], np.intp)])

        columns = plain[~np.isin(plain, [j for own in self.coded.columns for j in means[own]])]
        in_kernel = best_columns(columns, gains, MOST_KERNEL_COLUMNS)
        columns = np.append(in_kernel, np.setdiff1d(columns, in_kernel))
        places = plain.searchsorted(columns)
        self.scaling = scaling[places]
        self.z = z = z[places].clip(-FARTHEST_Z, FARTHEST_Z)

        width, self.n_rows = len(in_kernel), z.shape[1]
        self.gains = gains[in_kernel]
        self.bends, self.fences = fit_warps(z[:width])
        both = np.vstack([warp(np, self.bends, self.fences, z[:width]), z])
        both, self.means, self.deviations = standardised(both)
        warped, straight = both[:width], both[width : 2 * width]
        # A curve in time would chase the last swing of the training rows, and forecast from it.
        (order,), *_ = standardised(np.arange(self.n_rows)[None])
        self.is_time = data.is_forward & (np.abs(warped @ order) > LIKE_TIME * self.n_rows)
        is_bent = (np.abs(np.vecdot(straight, warped)) < ALIKE * self.n_rows) & ~self.is_time
        self.has_line = np.append(is_bent, np.ones(len(z), bool))
        # The lines of the kernel's columns, and those of any others.
        self.lines, self.further = np.split(both[self.has_line], [width + is_bent.sum()])
        # Among the further lines, heavy tails would only free those that fit the noise. In a
        # forecast, they would stake the trend on one of several columns of time.
        self._n_heavy = len(self.lines) if is_measured and not data.is_forward else 0
        self.is_forward = data.is_forward
        self.points = warped * ~self.is_time[:, None]

    def ridge(self, *kernel: tuple[HostArray, HostArray]) -> BayesianRidge:
        """On the lines, the further ones, the levels, and any features with their prior."""
        *others, largest = [own.codes for own in self.factors] or [np.zeros(self.n_rows, np.intp)]
        indicators = [own == np.arange(1, own.max() + 1)[:, None] for own in others]
        groups = [(own, np.eye(len(own))) for own in (self.lines, self.further, *indicators)]
        return BayesianRidge([*groups, *kernel], largest, self._n_heavy)
