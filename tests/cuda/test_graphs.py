"""Recorded rounds on the card, and what the stand-in holds a graph to."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuboost.backend import MOST_REPLAYS
from gpuboost.engine import selection
from tests.engine.fits import FITS, assert_same, frame


@pytest.mark.parametrize("name", ["drawn rows", "another loss", "constraints", "many classes"])
def test_graphs_give_the_model_that_launches_give(gpu, monkeypatch, name):
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "BLEND_ROUND", 99)
    model, (X, y) = clone(FITS[name][0]), frame(120, FITS[name][1])
    model.set_params(device="cuda", random_state=0, num_iterations=8, max_bins=16)
    if "n_bags" in model.get_params():  # two kinds, so that each is replayed
        model.set_params(learners=["shallow_trees", "linear_leaves"])
    replayed = clone(model).fit(X, y)
    assert not gpu.machine or gpu.machine.graphs >= 8
    monkeypatch.setattr(type(gpu.backend()), "can_record", lambda *_: False)
    assert_same(replayed, model.fit(X, y), X)


def test_more_replays_than_there_are_pages(gpu):
    table = np.arange(40.0).reshape(20, 2)
    with gpu.backend() as backend:
        on_device = backend.to_device(table)
        recording = backend.record(
            lambda at: (None, [backend.take_rows(on_device, at)]), [np.uint32([0])]
        )
        results = [recording.replay([np.uint32([place])])[1][0] for place in range(20)]
        backend.wait()
    np.testing.assert_array_equal(np.vstack(results[-MOST_REPLAYS:]), table[-MOST_REPLAYS:])


def test_ctrl_c_leaves_no_copy_under_way(emulated):
    with pytest.raises(KeyboardInterrupt), emulated.backend() as backend:  # noqa: PT012
        backend.to_host_later([backend.xp.ones(3)])
        raise KeyboardInterrupt
    del backend
    emulated.machine.wait()  # which would refuse pinned memory that is gone
    assert emulated.machine.waits == 2


def capture(cupy, work):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        work()
        return stream.end_capture()


@pytest.mark.parametrize(
    "work",
    [
        lambda cupy, a: a.get(),
        lambda cupy, a: float(a[0, 0]),
        lambda cupy, a: cupy.cuda.get_current_stream().synchronize(),
        lambda cupy, a: a.data.copy_to_host_async(0, 8),
        lambda cupy, a: a @ a,
        lambda cupy, a: cupy.linalg.solve(a, a),
        lambda cupy, a: cupy.empty(3),
    ],
)
def test_capture_refuses_waits_copies_to_the_host_and_libraries(emulated, work):
    a = emulated.cupy.eye(2)
    with pytest.raises(RuntimeError, match="while a stream is being captured"):
        capture(emulated.cupy, lambda: work(emulated.cupy, a))


@pytest.mark.parametrize("is_in_a_struct", [False, True])
def test_a_graph_runs_later_and_misses_a_buffer_that_has_moved(emulated, is_in_a_struct):
    cupy, device = emulated.cupy, emulated.backend()._device
    words, keys, columns = cupy.ones((3, 1), np.int64), cupy.ones(3, np.int64), cupy.zeros(1, "u4")
    buffers = {"words": words, "table": cupy.zeros((3, 1))}
    del words

    def work():
        device.launch("clear_words", (1,), buffers["words"], 3)
        device.launch("sorting_keys", (1,), device.table(buffers["table"]), columns, 1, keys)

    graph = capture(cupy, work)
    assert buffers["words"].get().all()
    graph.launch()
    assert not buffers["words"].get().any()
    moved = "table" if is_in_a_struct else "words"
    buffers[moved] = buffers[moved].copy()
    with pytest.raises(RuntimeError, match="freed or moved"):
        graph.launch()


@pytest.mark.parametrize("fault", ["freed", "written"])
def test_pinned_memory_must_be_left_alone_until_a_wait(emulated, fault):
    pinned = emulated.cupy.cuda.alloc_pinned_memory(8)
    emulated.cupy.empty(1).data.copy_from_host_async(pinned.ptr, 8)
    pinned[0] = 1
    if fault == "freed":
        del pinned
    with pytest.raises(RuntimeError, match=f"Pinned memory was {fault}"):
        emulated.machine.wait()
