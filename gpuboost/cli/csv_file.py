"""CSV as text cells. DuckDB finds the separator and splits the lines, and guesses nothing else."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.messages import say
from gpuboost.cli.source import Batches, Source
from gpuboost.data.reading.names import SEPARATORS, spelling
from gpuboost.data.wording import count

MOST_TITLE_LINES = 30
UNSPLIT = (
    " cannot be split into cells. Look for a stray quote. If it has mixed line ends, add "
    "--encoding utf-8, which makes them alike."
)

SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}
# Stated, since a guess would depend on the first rows, or take #1 for a comment.
FORMAT = """header = false, quote = '"', escape = '"', comment = '', hive_partitioning = false"""


class Dialect(NamedTuple):
    separator: str
    n_skipped: int  # lines at the top with fewer cells than the rest
    width: int


@dataclass(frozen=True)
class CsvFile:
    path: Path
    label: str

    def sniff(self, *, ignore_errors: bool) -> Dialect:
        with self._call(
            "sniff_csv", f"all_varchar = true, ignore_errors = {ignore_errors}"
        ) as found:
            return Dialect(*found.project("Delimiter, SkipRows, len(Columns)").fetchall()[0])

    def rows(self, dialect: Dialect, n_rows: int) -> Iterator[pa.RecordBatch]:
        """A line with too few or too many cells is an error."""
        columns = {str(j): "VARCHAR" for j in range(dialect.width)}
        options = (
            f"auto_detect = false, strict_mode = true, delim = {_quoted(dialect.separator)}, "
            f"skip = {dialect.n_skipped}, columns = {columns}"
        )
        with self._call("read_csv", options) as relation:
            yield from relation.to_arrow_reader(n_rows)

    def top(self, dialect: Dialect) -> list[list[str]]:
        rows = next(self.rows(dialect, MOST_TITLE_LINES + 1), None)
        cells = [] if rows is None else [row.values() for row in rows.to_pylist()]
        return [[(cell or "").strip() for cell in row] for row in cells]

    @contextmanager
    def _call(self, function: str, options: str) -> Iterator[Any]:
        """Without bound parameters, with which DuckDB would read the whole file at once."""
        name = glob.escape(str(self.path.absolute()))  # so that it is no pattern and no URL
        try:
            with closing(duckdb.connect(config=SETTINGS)) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection.sql(f"FROM {function}({_quoted(name)}, {FORMAT}, {options})")
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise ValueError(f"{self.label}{_cause(str(error))}") from None


def open_csv(path: Path, label: str, wanted: Sequence[str]) -> Source:
    file, tell_once = CsvFile(path, label), cache(say)
    dialect, n_above, header = _find_header(file, wanted)
    if n_lines := dialect.n_skipped + n_above:
        say(f"{label}: skipped {count(n_lines, 'line')} above the header.")
    names = [name or f"Unnamed: {j}" for j, name in enumerate(header)]  # as pandas has them

    def read(n_rows: int) -> Batches:
        n_before, n_empty = n_above + 1, 0
        for batch in file.rows(dialect, n_rows):
            table = pa.table(batch.columns, names=names).slice(min(n_before, len(batch)))
            n_before = max(0, n_before - len(batch))
            is_header = reduce(pc.and_kleene, map(_equals, table.columns, header))
            if len(names) > 1 and pc.any(is_header).as_py():
                raise ValueError(f"{label} repeats its header among its rows. Remove that line.")
            is_empty = reduce(pc.and_, (_equals(column, "") for column in table.columns))
            # With one column, an empty line is the only way to write a gap.
            kept = table.filter(pc.invert(is_empty)) if len(names) > 1 else table
            n_empty += len(table) - len(kept)
            yield kept
        if n_empty:
            tell_once(f"{label}: skipped {count(n_empty, 'empty row')}.")

    return Source(label, names, read, dialect.separator)


def _find_header(file: CsvFile, wanted: Sequence[str]) -> tuple[Dialect, int, list[str]]:
    """The dialect, the rows above the header, and the header.

    DuckDB takes all above a line with too many cells for a title, and a file with too few in one
    line for one column. So its answer counts only if a wanted name is where it says. Otherwise it
    goes by the first line, and reading then stops at the line that is at fault.
    """
    with suppress(ValueError):
        dialect = file.sniff(ignore_errors=False)
        if dialect.n_skipped <= MOST_TITLE_LINES and (found := _header(file.top(dialect), wanted)):
            return dialect, *found
    top = file.top(dialect := file.sniff(ignore_errors=True))
    first = next(((i, row) for i, row in enumerate(top) if any(row)), None)
    if first is None:
        raise ValueError(f"{file.label} is empty.")
    n_above, header = _header(top, wanted) or first
    if len(header) == 1 and header[0] not in wanted and {*header[0]} & {*SEPARATORS}:
        raise ValueError(f"{file.label}{UNSPLIT}")
    is_numbered = header == [*map(str, range(len(header)))]  # as pandas saves an array
    if not is_numbered and all(re.fullmatch(r"[-+\d.,eE]*\d|", name) for name in header):
        raise ValueError(f"{file.label} starts with numbers. Add a header that names its columns.")
    return dialect, n_above, header


def _header(top: list[list[str]], wanted: Sequence[str]) -> tuple[int, list[str]] | None:
    """The first row that has a wanted name, and is fuller than any title above it."""
    names, most = {*map(spelling, wanted)}, 0
    for i, row in enumerate(top):
        cells = [*filter(None, row)]
        if len(cells) > max(most, len(row) > 1) and not names.isdisjoint(map(spelling, cells)):
            return i, row
        most = max(most, len(cells))
    return None


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _equals(column: pa.ChunkedArray, text: str) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(column), text).fill_null(not text)


def _cause(message: str) -> str:
    """DuckDB's own message fills a screen, and advises options that this command does not have."""
    line = f", line {found[1]}" if (found := re.search(r"Error on Line: (\d+)", message)) else ""
    if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        amount = "more" if int(cells[2]) > int(cells[1]) else "fewer"
        may_be_header = amount == "more" and found and int(found[1]) <= MOST_TITLE_LINES
        return (
            f"{line}: it has {amount} cells than the {cells[1]} of the lines above. Correct it, "
            "and put quotes round any text that holds the separator."
        ) + (" If it is the header, remove the lines above it." if may_be_header else "")
    if re.search(r"Invalid unicode|not utf-8 encoded|byte order mark|UTF-16", message):
        return " is not UTF-8. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
    if "unterminated quote" in message:
        return f"{line}: a quote is not closed, or one within quotes is not doubled."
    if re.search("when sniffing|state machine", message):
        return UNSPLIT
    if size := re.search(r"Maximum line size of (\d+)", message):
        return f"{line}: it has over {int(size[1]):,} bytes, or a quote that is not closed."
    return f" cannot be read: {message.splitlines()[0]}"
