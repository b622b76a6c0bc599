"""Column names: matching them to those of fit, and what they tell of their file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from gpuboost.data.reading.columns import Column, Levels, Numbers
from gpuboost.data.reading.records import Records
from gpuboost.data.reading.table import Table
from gpuboost.model.schema import EmptyEncoding, Schema

MAX_SHOWN = 10
SEPARATORS = ";,\t|"

# What pandas, Polars and Arrow call an index that was saved without a name.
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)*|__index_level_0__")
# Spaces, and a byte order mark that was read as UTF-8 or as Latin-1.
_PADDING = re.compile(r"^(\s|\ufeff|ï»¿)+|\s+$")
_ACCENTS = re.compile(r"[\u0300-\u036f]")
# What joins two words. In A-, -1 and 1-2, the dash has a meaning.
_WORD_SEPARATORS = re.compile(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\w)[\s_-]+(?=[^\W\d])")


def match_columns(table: Table, schema: Schema, model_name: str) -> Sequence[int | None]:
    """Where each column of fit now is: by name if both sides have names, or else by position.

    None stands for a saved index, which need not be there.
    """
    if isinstance(table.source, Records):
        _check_keys(table.source, schema, model_name)
    if table.names is None or schema.names is None:
        if table.n_columns != len(schema.encodings):
            raise ValueError(
                f"X has {table.n_columns} features, but {model_name} is expecting "
                f"{len(schema.encodings)} features as input."
            )
        return range(table.n_columns)
    places = _places(table.names, schema.names)
    absent = [
        name
        for name, place, encoding in zip(schema.names, places, schema.encodings, strict=True)
        if place is None and not (_is_index_name(name) and isinstance(encoding, EmptyEncoding))
    ]
    if absent:
        taken = {*places}
        spare = [name for index, name in enumerate(table.names) if index not in taken]
        message = f"X lacks columns that it had in fit: {_listed(absent)}. Add or rename them."
        if spare:
            message += f" New in X: {_listed(spare)}."
        if spare and isinstance(table.source, Records) and table.source.are_rows:
            message += " If the absent keys are gaps, give them as None, or leave out the new keys."
        raise ValueError(message)
    return places


def fill_absent_keys(table: Table, schema: Schema) -> Table:
    """Rows may leave out their gaps. But beside an unknown key, one may have been renamed."""
    records = table.source
    if not (isinstance(records, Records) and records.are_rows and schema.names):
        return table
    places = _places(records.names, schema.names)
    absent = [name for name, place in zip(schema.names, places, strict=True) if place is None]
    if not absent or len(places) - len(absent) < len(records.names):
        return table
    records = records.with_gaps(absent)
    return replace(table, source=records, names=records.names)


def _places(names: Sequence[Hashable], wanted: Sequence[Hashable]) -> list[int | None]:
    positions = {name: index for index, name in enumerate(names)}
    if lost := [name for name in wanted if name not in positions]:
        known = set(wanted)
        spare = {name: index for name, index in positions.items() if name not in known}
        # The closer match is the later, so it wins.
        positions |= _match(lost, spare, spelling) | _match(lost, spare, _unpadded)
    return [positions.get(name) for name in wanted]


def _check_keys(records: Records, schema: Schema, model_name: str) -> None:
    if schema.names is None:
        raise ValueError(
            f"X is made of dicts, but {model_name} was fitted without column names, and the order "
            "of keys cannot be trusted. Pass lists in the order of fit, or fit with names."
        )
    known = set(schema.names)
    if not (records.are_rows and (spare := [key for key in records.names if key not in known])):
        return
    # Alone, a row that has only the other spelling would be read by it. Here it would have a gap.
    columns = dict(zip(records.names, records.columns, strict=True))
    by_spelling = {spelling(name): name for name in schema.names if name in columns}
    for key in spare:
        if (name := by_spelling.get(spelling(key))) is not None and any(
            own is None and other is not None
            for own, other in zip(columns[name], columns[key], strict=True)
        ):
            raise ValueError(f"Some rows of X have {key!r} for {name!r}. Spell it in one way.")


def is_saved_index(table: Table, index: int, column: Column) -> bool:
    """Row numbers say nothing of new rows, yet give away the target of a file sorted by it."""
    if table.names is None or table.n_columns == 1 or not _is_index_name(table.names[index]):
        return False
    is_whole = isinstance(column, Numbers) and column.values.dtype.kind in "iu"
    is_unique = is_whole and len(np.unique(column.present)) == table.n_rows
    return table.comm.all(is_unique or not table.n_rows)


def check_header(table: Table) -> None:
    """Refuse names that cannot be told apart, and a file that was not split into its columns."""
    names = table.names or ()
    if sum(isinstance(name, float) and name != name for name in names) > 1:
        raise ValueError("X has several columns named NaN. Give each a name of its own.")
    if len(names) != 1 or not isinstance(names[0], str):
        return
    for separator in filter(names[0].__contains__, SEPARATORS):
        column = table.column(0)
        is_text = isinstance(column, Levels) and column.has_text and not column.declared
        if is_text and all(separator in str(level) for level in column.present):
            raise ValueError(
                f"X has only the column {names[0]!r}, which holds whole lines of a file. Read the "
                f"file with {separator!r} as its separator."
            )


def spelling(name: Hashable) -> str:
    """What is the same in `New York`, `NEW_YORK` and `newyork`."""
    letters = unicodedata.normalize("NFKD", _unpadded(name)).casefold()
    return _WORD_SEPARATORS.sub("", _ACCENTS.sub("", letters))


def _match(
    lost: list[Hashable], spare: dict[Hashable, int], key: Callable[[Hashable], str]
) -> dict[Hashable, int]:
    """Only a sole candidate is a match."""
    wanted, offered = Counter(map(key, lost)), Counter(map(key, spare))
    places = {key(name): index for name, index in spare.items()}
    return {name: places[text] for name in lost if wanted[text := key(name)] == offered[text] == 1}


def _unpadded(name: Hashable) -> str:
    """A file turns the name 0 into "0", and may pad it."""
    return _PADDING.sub("", str(name))


def _is_index_name(name: Hashable) -> bool:
    return isinstance(name, str) and bool(_INDEX_NAME.fullmatch(name))


def _listed(names: list[Hashable]) -> str:
    return ", ".join(map(repr, names[:MAX_SHOWN])) + (" and more" if names[MAX_SHOWN:] else "")
