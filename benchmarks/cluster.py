"""gpuboost.dask on a local cluster: beside xgboost.dask, and beside one machine."""

import argparse
import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from contest import RATE, Settings, made_up, take_turns
from distributed import Client, LocalCluster, wait
from footprint import status_bytes
from protocol import FOLDER_HELP, Split, geometric_mean, read_tables

import gpuboost
import gpuboost.dask
from gpuboost.dask.links import CommLinks

# Between them, they have each task, text, dates and gaps.
TABLES = ["flights", "adult", "california", "king_county", "letter"]
PARTITION_ROWS = 250_000


@contextmanager
def cluster_of(n_workers: int, memory_limit: float = 0) -> Iterator[Client]:
    options = {
        "memory_limit": memory_limit,
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


def spread(client: Client, *arrays: np.ndarray) -> list[da.Array]:
    """Arrays in the cluster's memory, an even share on each worker."""
    workers, spread_out = sorted(client.nthreads()), []
    for array in arrays:
        blocks = np.array_split(array, max(len(workers), len(array) // PARTITION_ROWS))
        placed = [
            da.from_delayed(
                client.scatter(block, workers[i % len(workers)], hash=False),
                block.shape,
                block.dtype,
            )
            for i, block in enumerate(blocks)
        ]
        spread_out.append(da.concatenate(placed).persist())
    wait(spread_out)
    return spread_out


def dask_xgboost(settings: Settings) -> Any:
    from xgboost.dask import DaskXGBClassifier

    size = {"n_estimators": settings.rounds, "max_depth": settings.depth}
    return DaskXGBClassifier(**size, learning_rate=RATE, random_state=0, verbosity=0)


def loss_and_seconds(split: Split, fit: Callable[[Any, Any], Any], X: Any) -> tuple[float, float]:
    start = time.perf_counter()
    model = fit(X, split.y_train)
    seconds = time.perf_counter() - start
    return split.loss(split.predict(model)), seconds


def count_traffic() -> None:
    """Runs on a worker, which from then on counts its swaps and the bytes that it sends."""
    swap, CommLinks.sent = CommLinks.swap, np.zeros(2)

    def counted(links: CommLinks, peer: int, value: Any) -> Any:
        CommLinks.sent += 1, len(pickle.dumps(value))
        return swap(links, peer, value)

    CommLinks.swap = counted


@dataclass(frozen=True)
class Trials:
    """Each part yields lines of the report."""

    folder: Path | None
    tables: list[str]
    seconds: float
    seeds: int

    def speed(self) -> Iterator[str]:
        split, settings, times = made_up(4 * 10**6, 28), Settings(threads=1), {}
        for n_workers in 2, 1:
            with cluster_of(n_workers) as client:
                X, y = spread(client, split.train, split.y_train)
                brief = replace(settings, rounds=2)
                gpuboost.dask.fit(brief.gpuboost(), X, y)  # loads every kernel
                dask_xgboost(brief).fit(X, y)
                ours, theirs = settings.gpuboost(), dask_xgboost(settings)
                fits = {
                    "gpuboost": partial(gpuboost.dask.fit, ours, X, y),
                    "xgboost": partial(theirs.fit, X, y),
                }
                turns = take_turns(fits, self.seconds)
                own, peer = times[n_workers] = [median(each) for each in turns.values()]
                chances = split.predict(ours), theirs.get_booster().inplace_predict(split.test)
            details = "; ".join(
                f"{name} {median(turns[name]):.3g} s, loss {split.loss(own_chances):.4f}"
                for name, own_chances in zip(fits, chances, strict=True)
            )
            yield (
                f"4,000,000 × 28 on {n_workers} worker(s): {peer / own:.2f}× xgboost.dask's speed "
                f"(turns: {len(turns['gpuboost'])}; {details})"
            )
        yield "Two workers over one: gpuboost {:.2f}×, xgboost {:.2f}×".format(
            *np.divide(times[1], times[2])
        )

    def share(self) -> Iterator[str]:
        """One worker's part of a billion rows on 64, on which the manual's estimate rests."""
        split, settings = made_up(10**9 // 64, 28), Settings(threads=1)
        with cluster_of(1) as client:
            X, y = spread(client, split.train, split.y_train)
            gpuboost.dask.fit(replace(settings, rounds=2).gpuboost(), X, y)
            fits = {"gpuboost": partial(gpuboost.dask.fit, settings.gpuboost(), X, y)}
            seconds = median(take_turns(fits, self.seconds)["gpuboost"])
        yield f"{len(X):,} × 28 on 1 worker: {seconds:.3g} s"

    def loss(self) -> Iterator[str]:
        """Default settings. A fit's own draws differ on a cluster, so it takes several seeds."""
        if not self.folder:
            yield "Skipped, for want of a folder"
            return
        with cluster_of(2):
            for family in "SnapBoost", "GPUBoost":
                ratios = []
                for name, (split, *_) in read_tables(self.folder, self.tables):
                    X = dd.from_pandas(split.train.reset_index(drop=True), npartitions=6)
                    alone, together = [], []
                    for seed in range(self.seeds):
                        model = split.estimator(gpuboost, family, random_state=seed, verbose=False)
                        alone.append(loss_and_seconds(split, model.fit, split.train))
                        together.append(
                            loss_and_seconds(split, partial(gpuboost.dask.fit, model), X)
                        )
                    ratio, slowdown = np.mean(together, axis=0) / np.mean(alone, axis=0)
                    losses = np.array([alone, together])[..., 0]
                    spans = np.ptp(losses, axis=1) / losses.mean(axis=1)
                    ratios.append(ratio)
                    yield (
                        f"{family} on {name}: {ratio:.4f} of one machine's loss in {slowdown:.1f}× "
                        f"its time; seeds span {spans[0]:.1%} there and {spans[1]:.1%} here"
                    )
                yield f"{family}, geometric mean: {geometric_mean(ratios):.4f}"

    def traffic(self) -> Iterator[str]:
        """What one of two workers sends, from fits of two lengths."""
        split, settings = made_up(500_000, 28), Settings(threads=1)
        models = {
            "Trees of depth 6": settings.gpuboost(),
            "Fourier rounds": replace(settings, p_tree=0.0).gpuboost(),
            "SnapBoost's defaults": gpuboost.SnapBoostClassifier(random_state=0),
            "GPUBoost's defaults, before the network's first turn": gpuboost.GPUBoostClassifier(
                random_state=0, verbose=False
            ),
        }
        with cluster_of(2) as client:
            X, y = spread(client, split.train, split.y_train)
            client.run(count_traffic)
            for label, model in models.items():
                marks = []
                for n_rounds in 0, 15, 40:
                    if n_rounds:
                        gpuboost.dask.fit(model.set_params(num_iterations=n_rounds), X, y)
                    marks.append(next(iter(client.run(lambda: CommLinks.sent).values())))
                short, long = np.diff(marks, axis=0)
                n_trips, n_bytes = (long - short) / 25
                yield (
                    f"{label}: {n_trips:.1f} round trips and {n_bytes / 1e6:.3g} MB a round; "
                    f"the first 15 rounds and the start, {short[0]:.0f} and {short[1] / 1e6:.3g} MB"
                )

    def memory(self) -> Iterator[str]:
        limit = 1.5e9
        X = da.random.default_rng(0).standard_normal(
            (16 * 10**6, 28), dtype=np.float32, chunks=(PARTITION_ROWS, 28)
        )
        with cluster_of(4, limit) as client:
            # The peak that `getrusage` gives would include the parent's.
            idle = max(client.run(status_bytes, "VmHWM").values())
            gpuboost.dask.fit(Settings(1, rounds=10).gpuboost(), X, X[:, 0] * X[:, 1] > 0)
            peak = max(client.run(status_bytes, "VmHWM").values())
        yield (
            f"A table of {X.nbytes / 1e9:.2f} GB on 4 workers of {limit / 1e9} GB: the highest "
            f"peak is {peak / 1e9:.2f} GB, from {idle / 1e9:.2f} GB at rest"
        )


def main() -> None:
    parts = [name for name, each in vars(Trials).items() if callable(each) and name[0] != "_"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help=f"for the real tables; {FOLDER_HELP}")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tables", nargs="+", metavar="NAME", default=TABLES)
    parser.add_argument("--seconds", type=float, default=120, help="to repeat each race for")
    parser.add_argument("--seeds", type=int, default=3, help="of each fit to a real table")
    options = parser.parse_args()

    trials = Trials(options.folder, options.tables, options.seconds, options.seeds)
    for part in options.parts:
        for line in getattr(trials, part)():
            print(line, flush=True)


if __name__ == "__main__":
    main()
