"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

HostArray: TypeAlias = NDArray[Any]

# A NumPy or a CuPy array, as the backend in use has it. The two share no base class.
Array: TypeAlias = Any

# The module that goes with an `Array`: numpy or cupy.
Namespace: TypeAlias = Any
