"""Random numbers that depend only on the seed, on what they are for, and on the round."""

import numpy as np


class Stream:
    """Making a generator for each round would take longer than planning it."""

    def __init__(self, seed: int, *purpose: int) -> None:
        bits = np.random.Philox([seed, *purpose])
        self._generator, self._state = np.random.Generator(bits), dict(bits.state)
        self._key = bits.state["state"]["key"].tolist()
        self._state["buffer"] = [0] * 4

    def at(self, number: int) -> np.random.Generator:
        """The one generator, set to the start of that round's numbers."""
        self._state["state"] = {"counter": [0, 0, number, 0], "key": self._key}
        self._generator.bit_generator.state = self._state
        return self._generator
