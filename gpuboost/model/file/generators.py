"""NumPy's random generators, which a `random_state` may be, as plain data."""

from typing import Any

import numpy as np

from gpuboost.model.file.checks import one_of, require

KINDS = "RandomState", "Generator"
BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"
MT19937_WORDS = 624


def generator_parts(value: Any) -> list[Any] | None:
    """Its kind and its state."""
    state: Any
    if type(value) is np.random.RandomState:
        state = value.get_state(legacy=False)
    elif type(value) is np.random.Generator:
        state = value.bit_generator.state
    else:
        return None
    return [type(value).__name__, state] if state["bit_generator"] in BIT_GENERATORS else None


def generator_from(kind: Any, state: Any) -> Any:
    bits = getattr(np.random, one_of(state["bit_generator"], BIT_GENERATORS, "generator"))(0)
    # NumPy reads its buffers at these places, and does not check them.
    places = state["state"].get("pos", 0), state.get("buffer_pos", 0)
    require(all(0 <= place <= MT19937_WORDS for place in places), "a generator is out of range")
    generator = getattr(np.random, one_of(kind, KINDS, "generator"))(bits)
    if kind == "RandomState":
        generator.set_state(state)
    else:
        bits.state = state
    return generator
