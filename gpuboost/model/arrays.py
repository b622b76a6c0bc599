"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

HostArray: TypeAlias = NDArray[Any]

# A NumPy or a CuPy array, as the backend in use has it. The two share no base class.
Array: TypeAlias = Any

# The module that goes with an `Array`: numpy or cupy.
Namespace: TypeAlias = Any


def namespace_of(array: Array, on_device: Namespace) -> Namespace:
    """NumPy for an array on the host, which a table may still be during a fit on a GPU."""
    return np if isinstance(array, np.ndarray) else on_device
