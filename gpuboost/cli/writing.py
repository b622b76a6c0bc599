"""Output: a file that appears whole or not at all, and tables as CSV or Parquet."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from gpuboost.cli.source import Batches

# What a spreadsheet would run, and what only looks like it.
FORMULA, SIGNED_NUMBER = r"^(\s*[-=+@]|[\t\r])", r"^ *[-+][\d.,]*\d([eE][-+]?\d+)?%? *$"


@contextmanager
def open_output(name: str) -> Iterator[IO[bytes]]:
    path = Path(name)
    if name == "-":
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("wb") as file:
            yield file
    else:
        target = path.resolve()  # so that a link stays a link
        # Not by tempfile, whose files only their owner may read.
        temporary = target.with_name(f".gpuboost-{os.urandom(8).hex()}.tmp")
        try:
            file = temporary.open("xb")
        except OSError as error:
            error.filename = name
            raise
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def write_table(name: str, batches: Batches) -> None:
    is_parquet = name.lower().endswith(".parquet")
    with open_output(name) as file:
        tables = batches if is_parquet else map(_for_spreadsheets, batches)
        first = next(tables)
        with (pq.ParquetWriter if is_parquet else csv.CSVWriter)(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if pa.types.is_nested(kind):
            raise ValueError(f"CSV cannot hold the column {name!r}. Write a .parquet file.")
        is_text = "string" in str(kind) or "binary" in str(kind)
        columns.append(_as_text(column.cast(pa.string())) if is_text else column.cast(kind))
    return pa.table(columns, names=_as_text(pa.array(table.column_names)).to_pylist())


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
