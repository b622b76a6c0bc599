"""From `eval_set` and the arguments that go with it, to a table and labels for each set."""

from typing import Any, TypeAlias

import numpy as np

from gpuboost.data.labels import Labels

EvalSet: TypeAlias = tuple[Any, Any] | list[tuple[Any, Any]] | None


def read_eval_sets(
    eval_set: Any, weights: Any = None, groups: Any = None, offset: Any = None
) -> list[tuple[Any, Labels]]:
    beside = {"eval_sample_weight": weights, "eval_groups": groups, "eval_offset": offset}
    if eval_set is None:
        if given := [name for name, value in beside.items() if value is not None]:
            raise ValueError(f"{given[0]} needs an eval_set to go with.")
        return []
    is_list = isinstance(eval_set, list) and eval_set and all(map(_is_pair, eval_set))
    if not (is_list or _is_pair(eval_set)):
        raise ValueError("eval_set must be a pair, (X_valid, y_valid), or a list of pairs.")
    pairs = eval_set if is_list else [eval_set]
    fields = [_for_each_set(name, value, len(pairs)) for name, value in beside.items()]
    return [(X, Labels(y, *own)) for (X, y), *own in zip(pairs, *fields, strict=True)]


def _for_each_set(name: str, value: Any, n_sets: int) -> list[Any]:
    is_listed = isinstance(value, list | tuple) and len(value) == n_sets
    if is_listed and not (n_sets == 1 and np.isscalar(value[0])):
        return [*value]
    if value is not None and n_sets > 1:
        raise ValueError(f"{name} must be a list with an entry for each of the {n_sets} eval sets.")
    return [value] * n_sets


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
