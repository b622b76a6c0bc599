"""Opens what the user named as a table: CSV or Parquet, from a file or a pipe."""

import io
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from gpuboost.cli.csv_file import open_csv
from gpuboost.cli.source import Batches, Source

PARQUET, WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(name: str, encoding: str | None, wanted: Sequence[str]) -> Iterator[Source]:
    """The header of a CSV file is known by one of the `wanted` columns."""
    path, label = Path(name), "Standard input" if name == "-" else name
    with ExitStack() as stack:
        file = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
        if name == "-" or encoding or not path.is_file():  # a pipe can be read only once
            path = Path(stack.enter_context(TemporaryDirectory(prefix="gpuboost-"))) / "table"
            _copy(file, path, encoding, label)
            file = stack.enter_context(path.open("rb"))
        start = file.read(len(PARQUET))
        if start in WORKBOOKS:
            raise ValueError(f"{label} is a workbook or a zip archive. Give a CSV or Parquet file.")
        yield _open_parquet(file, label) if start == PARQUET else open_csv(path, label, wanted)


def _copy(file: IO[bytes], path: Path, encoding: str | None, label: str) -> None:
    if encoding is None:
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return
    try:
        with io.TextIOWrapper(file, encoding) as text, path.open("w", encoding="utf-8") as decoded:
            shutil.copyfileobj(text, decoded)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{label} cannot be read with --encoding {encoding}: {error}") from None


def _open_parquet(file: IO[bytes], label: str) -> Source:
    """With Arrow, which keeps the ordered categories and time zones that DuckDB would lose."""

    def read(n_rows: int) -> Batches:
        # One reader for all row groups would keep the bytes of each.
        for group in range(parquet.num_row_groups):
            for batch in parquet.iter_batches(n_rows, [group], use_threads=False):
                yield pa.Table.from_batches([batch])

    try:
        parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{label} is a damaged Parquet file: {error}") from None
    return Source(label, parquet.schema_arrow.names, read)
