"""Streams and their capture. Like a card's, a graph keeps addresses, and no array alive."""

import bisect

import numpy as np

from tests.emulation.standin import machine


class Graph:
    def __init__(self):
        self._card, self._nodes, self._buffers = machine.current().selection.card, [], {}
        self._known = sorted(machine.current().buffers.values(), key=lambda buffer: buffer.start)
        self._starts = [buffer.start for buffer in self._known]

    def add(self, kernel, grid, block, arguments, shared_bytes):
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                is_struct = argument.dtype.kind == "V"
                for word in argument.view(np.int64).tolist() if is_struct else [_address(argument)]:
                    self._depend_on(word, kernel.name)
        self._nodes.append((kernel, grid, block, [*map(_borrowed, arguments)], shared_bytes))

    def _depend_on(self, address, name):
        place = bisect.bisect_right(self._starts, address) - 1
        if place >= 0 and address < self._known[place].start + self._known[place].size:
            self._buffers[place] = name

    def launch(self, stream=None):
        machine.current().refuse_in_capture("Launching a graph")
        if self._card != machine.current().selection.card:
            raise RuntimeError(f"The graph was captured on card {self._card}")
        for place, name in self._buffers.items():
            if self._known[place].array() is None:
                raise RuntimeError(f"A buffer of {name} was freed or moved after its capture")
        machine.current().graphs += 1
        self.run()

    def run(self):
        machine.current().graph_nodes += len(self._nodes)
        for kernel, grid, block, arguments, shared_bytes in self._nodes:
            kernel(grid, block, arguments, shared_mem=shared_bytes)
            machine.current().launches[kernel.name] += 1


def _address(array):
    return array.ctypes.data if array.size else 0


def _borrowed(argument):
    """The same memory, with no claim on it. A struct is passed by value."""
    if not isinstance(argument, np.ndarray):
        return argument
    if argument.dtype.kind == "V" or not argument.size:
        return argument.copy()
    return np.asarray(type("Borrowed", (), {"__array_interface__": argument.__array_interface__})())


class Stream:
    def __init__(self, *, non_blocking=False):
        self._is_non_blocking, self._outer, self.capture = non_blocking, None, None

    def __enter__(self):
        selection = machine.current().selection
        self._outer, selection.stream = selection.stream, self
        return self

    def __exit__(self, *exception):
        machine.current().selection.stream = self._outer

    def synchronize(self):
        machine.current().wait()

    def begin_capture(self):
        if not self._is_non_blocking or self.capture:
            raise RuntimeError("Only a non-blocking stream is captured here, and once at a time")
        self.capture = Graph()

    def end_capture(self):
        graph, self.capture = self.capture, None
        return graph


def get_current_stream():
    return machine.current().selection.stream or Stream()
