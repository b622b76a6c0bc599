"""A fitted model's arrays on a card. They are uploaded once, and stay for as long as it lives."""

from collections.abc import Callable, Hashable
from dataclasses import is_dataclass, replace
from typing import Any

import cupy
import numpy as np

from gpuboost.backend import Item, Result, rounded_down
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.device import CudaDevice
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Trees

# A fork's 32-bit link has room for so many nodes and columns.
MOST_STAGED_NODES, MOST_STAGED_COLUMNS = 2**23, 2**8

QUIET_NAN = 0x7FF8 << 48


def resident(device: CudaDevice, part: Item) -> Item:
    """A term or a scaling, with device arrays for its host arrays."""
    return _kept(device, part, None, lambda: _uploaded(part))  # type: ignore[no-any-return]


def forest_of(device: CudaDevice, trees: Trees, dtype: np.dtype[Any], is_staged: bool) -> Struct:
    """The kernel's `Forest`, for a table of this type."""

    def upload() -> Struct:
        names = "values", "roots", "outputs", "slopes", "slope_columns"
        arrays = {name: _uploaded(getattr(trees, name)) for name in names}
        forks = _uploaded(_forks(trees.nodes, dtype, is_staged).view(np.uint8))
        arrays["sets"] = _uploaded(_sets(trees)) if len(trees.sets) else None
        _, width, n_slopes = trees.slopes.shape
        sizes = {"n_trees": len(trees.roots), "width": width, "n_slopes": n_slopes}
        is_scalar = width == 1 and not n_slopes and not trees.outputs.any()
        return device.struct("Forest", forks=forks, is_scalar=is_scalar, **arrays, **sizes)

    return _kept(device, trees, (dtype, is_staged), upload)


def _kept(
    device: CudaDevice, owner: object, form: Hashable, upload: Callable[[], Result]
) -> Result:
    forms: dict[Hashable, Result] = device.uploads.setdefault(owner, {})
    if form not in forms:
        uploaded = upload()
        cupy.cuda.get_current_stream().synchronize()  # another stream may be the next to read it
        forms.setdefault(form, uploaded)  # of two racing threads, the first wins
    return forms[form]


def _uploaded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_uploaded, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _uploaded(each) for name, each in vars(value).items()})
    return cupy.asarray(value, order="C") if isinstance(value, np.ndarray) else value


def _forks(nodes: HostArray, dtype: np.dtype[Any], is_staged: bool) -> HostArray:
    """`Fork` in prediction.cu."""
    link, column_bits = ("u4", 8) if is_staged else ("u8", 31)
    forks = np.zeros(len(nodes), np.dtype([("link", link), ("threshold", dtype)], align=True))
    is_split = nodes["child"] != np.arange(len(nodes))
    test = nodes["column"] + ((nodes["missing_right"] > 0).astype(link) << column_bits)
    forks["link"] = is_split * test + (nodes["child"].astype(link) << (column_bits + 1))
    thresholds = np.where(is_split, nodes["threshold"], np.inf)
    set_places = np.flatnonzero(is_split[nodes["has_set"]])
    thresholds.view(np.uint64)[nodes["has_set"] & is_split] = QUIET_NAN + set_places
    forks["threshold"] = _single(thresholds) if dtype == np.float32 else thresholds
    return forks


def _sets(trees: Trees) -> HostArray:
    """`Set` in prediction.cu."""
    thresholds = trees.nodes["threshold"][trees.nodes["has_set"], None]
    return np.hstack([thresholds.view(np.uint8), trees.sets])


def _single(thresholds: HostArray) -> HostArray:
    """`rounded_down`, and never to a subnormal number."""
    below = rounded_down(thresholds)
    smallest = np.finfo(np.float32).smallest_normal
    below[(below < 0) & (below > -smallest)] = -smallest
    below[(below > 0) & (below < smallest)] = 0
    return below
