"""What one round costs on the stand-in for a card."""

from copy import copy

COUNTERS = ("waits", "graphs", "launches", "operations", "bytes_uploaded", "bytes_downloaded")


class LastRound:
    """A callback that keeps the machine's counters of the latest round, and of nothing after it."""

    def __init__(self, machine):
        self._machine = machine

    def __call__(self, state):
        vars(self).update({name: copy(getattr(self._machine, name)) for name in COUNTERS})
        self._machine.reset_counters()
