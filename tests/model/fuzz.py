"""Seeded damage to the kept files. For a long run: `python -m tests.model.fuzz 5000`.

With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, a stray index in a kernel is an error too.
"""

import copy
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import gpuboost
from tests.model.helpers import KEPT, Parts, table

ODD_VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**70, 0.5, 1e308, np.nan, "", "x", [], {}, [0], [[]]]


def damage_bytes(source, target, rng):
    content = bytearray(source.read_bytes())
    for _ in range(rng.randint(1, 3)):
        # The zip's directory, at the end, has no checksum.
        at = rng.randrange(rng.choice([0, len(content) - 300]), len(content))
        content[at : at + rng.choice([0, 1, 1, 4])] = rng.randbytes(rng.choice([0, 1, 1, 4]))
    target.write_bytes(content)


def damage_document(source, target, rng):
    parts = Parts(source)
    places = [*_places(parts.document)]
    holder, key = rng.choice(places)
    other, its_key = rng.choice(places)
    match rng.randrange(4):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(other[its_key])
        case 2 if type(holder[key]) is int:
            holder[key] += rng.choice([-2, -1, 1, 2])
        case _:
            holder[key] = rng.choice(ODD_VALUES)
    parts.write(target)


def damage_numbers(source, target, rng):
    parts = Parts(source)
    numbers = parts.numbers[rng.choice([*parts.numbers, "uint32", "uint32"])]
    if numbers.dtype.kind == "f":
        odd = [np.nan, np.inf, -np.inf, 0, -1, 1e38]
    else:
        odd = [0, 1, 2, rng.randrange(100), np.iinfo(numbers.dtype).max]
    if len(numbers):
        numbers[rng.randrange(len(numbers))] = rng.choice(odd)
    parts.write(target)


DAMAGES = [damage_bytes, damage_document, damage_numbers]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def outcome(path, rows):
    """Any error but these is a fault."""
    try:
        model = gpuboost.load(path)
    except gpuboost.ModelFileError:
        return "refused"
    try:
        with np.errstate(all="ignore"):
            assert len(model.predict(rows)) == len(rows)
            getattr(model, "feature_importances_", None)
            for stage in getattr(model, "staged_predict", lambda _: [])(rows[:2]):
                assert len(stage) == 2
    except FloatingPointError:
        return "overflowed"
    except ValueError as error:
        if not str(error).startswith(("X lacks", "X has", "Column ", "device must", "n_jobs must")):
            raise
        return "a model of other columns, or with other settings"
    return "predicted"


def fuzz(damage, seeds, folder):
    sources, outcomes = sorted(KEPT.glob("*.zip")), Counter()
    rows, _ = table(40)  # enough for both ways of sending rows down a tree
    for seed in seeds:
        damage(sources[seed % len(sources)], folder / "damaged.zip", random.Random(seed))
        try:
            outcomes[outcome(folder / "damaged.zip", rows)] += 1
        except Exception as error:
            error.add_note(f"{damage.__name__}, seed {seed}")
            raise
    return outcomes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for damage in DAMAGES:
            print(damage.__name__, dict(fuzz(damage, range(int(sys.argv[1])), Path(folder))))
