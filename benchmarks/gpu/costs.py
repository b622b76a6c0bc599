"""Where a fit's time goes: on the card by kernel, and in compiling the first time."""

import os
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.gpu.checks import require_cuda
from benchmarks.gpu.race import median_seconds, tree_model
from benchmarks.gpu.tables import Sizes, made_up, print_heading, print_row
from gpuboost import GPUBoostClassifier


def by_kernel(sizes: Sizes) -> None:
    """The race's fits from a CuPy array, with CUDA events around each launch of our kernels.

    For that they run with no graph. Where the card waits for the host, a kernel's time includes a
    few microseconds of its launch.
    """
    import cupy

    from gpuboost.cuda.backend import CudaBackend
    from gpuboost.cuda.device import CudaDevice, Launch

    send, events = CudaDevice.send, defaultdict(list)

    def timed(card: CudaDevice, launch: Launch) -> None:
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        send(card, launch)
        stop.record()
        events[launch.kernel].append((start, stop))

    all_X, all_y = map(cupy.asarray, made_up(max(sizes.race_rows)))
    print_heading("Rows", "Depth", "Whole fit, ms", "Kernels: ms (launches)")
    for n_rows in sorted({min(sizes.race_rows), max(sizes.race_rows)}):
        for depth in sizes.depths:
            fit = partial(tree_model(sizes, depth).fit, all_X[:n_rows], all_y[:n_rows])
            require_cuda(fit())
            seconds, _ = median_seconds(fit)
            events.clear()
            with (
                mock.patch.object(CudaDevice, "send", timed),
                mock.patch.object(CudaBackend, "can_record", return_value=False),
            ):
                fit()
            spent = {
                kernel: sum(cupy.cuda.get_elapsed_time(*pair) for pair in pairs)
                for kernel, pairs in events.items()
            }
            order = sorted(spent, key=spent.__getitem__, reverse=True)
            cells = [f"{kernel} {spent[kernel]:.1f} ({len(events[kernel])})" for kernel in order]
            print_row(f"{n_rows:,}", depth, f"{1000 * seconds:.0f}", ", ".join(cells))


def first_fit(sizes: Sizes) -> None:
    """What a default GPUBoostClassifier's first fit and prediction add, with an empty cache."""
    X, y = made_up(sizes.check_rows)
    model = GPUBoostClassifier(num_iterations=sizes.default_rounds, device="cuda", random_state=0)
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {
            "CUPY_CACHE_DIR": cache,
            "CUDA_CACHE_DISABLE": "1",
        }  # before CuPy is imported
        seconds = []
        for _ in range(2):
            started = time.perf_counter()
            require_cuda(model.fit(X, y))
            model.predict_proba(X)
            seconds.append(time.perf_counter() - started)
        n_compiled = len([*Path(cache).rglob("*.cubin")])
    print(f"{seconds[0] - seconds[1]:.1f} s, for {n_compiled} compilations and to start CUDA.")
