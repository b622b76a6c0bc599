"""gpuboost's speed and memory on the CPU, as ratios to its peers in the same run."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import ceilings
import footprint
from contest import Settings, made_up, take_turns
from protocol import FOLDER_HELP, Split, for_peers, read_tables
from threadpoolctl import threadpool_limits

TREE_PEERS = "xgboost", "lightgbm", "hessboost", "bonsai"
LOSS_MARGIN = 1.01


class Entry:
    """A booster for each table, in the form that it takes. Converting a table is not timed."""

    def __init__(self, name: str, settings: Settings, splits: list[Split]) -> None:
        converts = name != "gpuboost" and hasattr(splits[0].train, "columns")
        splits = [for_peers(split) if converts else split for split in splits]
        splits = [*map(_with_codes, splits)] if converts and name == "bonsai" else splits
        self.pairs = [(getattr(settings, name)(), split) for split in splits]

    def fit(self, rows: slice = slice(None)) -> None:
        for model, split in self.pairs:
            model.fit(split.train[rows], split.y_train[rows])

    def predicting(self, rows: slice, n_calls: int) -> Callable[[], object]:
        ((model, split),) = self.pairs
        model.predict_proba(split.test[:1])
        table = split.test[rows]
        return lambda: [model.predict_proba(table) for _ in range(n_calls)]

    def loss(self) -> float:
        return fmean(split.loss(split.predict(model)) for model, split in self.pairs)


@dataclass(frozen=True)
class Races:
    """Each part yields lines of the report."""

    settings: Settings
    folder: Path | None
    seconds: float
    peers: tuple[str, ...]

    def large(self) -> Iterator[str]:
        split = made_up(10**6, 28)
        for depth in 6, 10:
            yield self._fit(f"1,000,000 × 28, depth {depth}", [split], depth=depth)

    def shapes(self) -> Iterator[str]:
        for name, split in self._real("flights", "adult", "letter"):
            yield self._fit(name, [split])

    def wide(self) -> Iterator[str]:
        yield self._fit("three of 20,000 × 1,000", _three_tables(20_000, 1000))

    def sparse(self) -> Iterator[str]:
        return footprint.sparse(self.settings, self.peers)

    def small(self) -> Iterator[str]:
        for shape in (500, 20), (2000, 20), (5000, 28), (20_000, 28):
            label = "three of {:,} × {:,}".format(*shape)
            yield self._fit(label, _three_tables(*shape))

    def mixed(self) -> Iterator[str]:
        for peer, n_rows in ("snapml", 500_000), ("snapboost", 50_000):
            yield self._fit(f"{n_rows:,} × 28, mixed", [made_up(n_rows, 28)], (peer,), p_tree=0.8)

    def predict(self) -> Iterator[str]:
        split = made_up(50_000, 28, 200_000)
        for rounds, depth in (100, 6), (100, 7), (100, 10), (1000, 6):
            entries = self._fitted(split, rounds=rounds, depth=depth)
            yield self._predict(
                f"200,000 rows, {rounds} trees of depth {depth}", entries, slice(None), 1
            )
        for name, split in ("an array", made_up(50_000, 28)), *self._real("flights", "adult"):
            yield self._predict(f"one row of {name}, 100 times", self._fitted(split), slice(1), 100)

    def memory(self) -> Iterator[str]:
        return footprint.memory(self.settings)

    def members(self) -> Iterator[str]:
        return footprint.members(self.settings)

    def scaling(self) -> Iterator[str]:
        return footprint.scaling(self.settings)

    def start(self) -> Iterator[str]:
        return footprint.start_up(self.settings, self.seconds)

    def limits(self) -> Iterator[str]:
        return ceilings.report() if self.settings.threads == 1 else iter(())

    def _real(self, *names: str) -> Iterator[tuple[str, Split]]:
        if not self.folder:
            print(f"  Skipped, for want of a folder: {', '.join(names)}")
        tables = read_tables(self.folder, list(names)) if self.folder else ()
        return ((name, splits[0]) for name, splits in tables)

    def _fitted(self, split: Split, **changes: Any) -> dict[str, Entry]:
        settings = replace(self.settings, **changes)
        entries = {name: Entry(name, settings, [split]) for name in ("gpuboost", *self.peers)}
        for entry in entries.values():
            entry.fit()
        return entries

    def _fit(
        self, label: str, splits: list[Split], peers: tuple[str, ...] = (), **changes: Any
    ) -> str:
        settings, peers = replace(self.settings, **changes), peers or self.peers
        Entry("gpuboost", replace(settings, rounds=10), splits[:1]).fit()  # loads every kernel
        for peer in peers:
            Entry(peer, replace(settings, rounds=1), splits[:1]).fit(slice(2000))
        entries = {name: Entry(name, settings, splits) for name in ("gpuboost", *peers)}
        return self._race(f"Fit {label}", entries, {name: e.fit for name, e in entries.items()})

    def _predict(self, label: str, entries: dict[str, Entry], rows: slice, n_calls: int) -> str:
        tasks = {name: entry.predicting(rows, n_calls) for name, entry in entries.items()}
        return self._race(f"Predict {label}", entries, tasks)

    def _race(
        self, label: str, entries: dict[str, Entry], tasks: dict[str, Callable[[], object]]
    ) -> str:
        turns = take_turns(tasks, self.seconds)
        times = {name: median(own) for name, own in turns.items()}
        losses = {name: entry.loss() for name, entry in entries.items()}
        peer = min(times.keys() - {"gpuboost"}, key=times.__getitem__)
        verdict = f"{times[peer] / times['gpuboost']:.2f}× {peer}'s speed"
        if losses["gpuboost"] > LOSS_MARGIN * losses[peer]:
            verdict += ", which does not count at this loss"
        details = "; ".join(f"{n} {times[n]:.3g} s, loss {losses[n]:.4f}" for n in entries)
        return f"{label}: {verdict} (turns: {len(turns[peer])}; {details})"


def _with_codes(split: Split) -> Split:
    """For a peer that takes no categories."""

    def coded(table: Any) -> Any:
        names = table.select_dtypes("category")
        return table.assign(**{name: table[name].cat.codes for name in names})

    return replace(split, train=coded(split.train), test=coded(split.test))


def _three_tables(n_rows: int, n_columns: int) -> list[Split]:
    """On one short table, any two boosters' losses differ by over 1% by chance."""
    return [made_up(n_rows, n_columns, 20_000, seed) for seed in range(3)]


def main() -> None:
    parts = [name for name in vars(Races) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help=f"for the real tables; {FOLDER_HELP}")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--peers", nargs="+", choices=TREE_PEERS, default=TREE_PEERS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=5, help="to repeat each race for")
    options = parser.parse_args()

    for threads in options.threads:
        print(f"On {threads} thread(s)", flush=True)
        races = Races(Settings(threads), options.folder, options.seconds, (*options.peers,))
        with threadpool_limits(threads):
            for part in options.parts:
                for line in getattr(races, part)():
                    print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
