"""Gives a type to the CSV columns that plainly have one, judged by all rows of the file.

The package reads any other text itself. It would read these too, but far more slowly, and it takes
whole numbers that come as text for codes.
"""

from collections.abc import Container, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.data.reading.text import GAP_WORDS

GAPS = pa.array(["", *sorted(GAP_WORDS)])
# With a point that may set off thousands, or with none.
MAYBE_GROUPED = r"-?[1-9]\d{0,2}\.\d{3}|[^.]*"


def plain_types(
    batches: Iterable[pa.Table],
    names: Iterable[str],
    *,
    may_group: Container[str],
    may_be_codes: bool,
) -> dict[str, pa.DataType]:
    """The types of those columns that have one.

    In a column that `may_group` its digits, numbers such as 1.234 alone are not plain. Nor is 007,
    if the columns `may_be_codes`.
    """
    whole = r"(0|[1-9]\d{0,17})" if may_be_codes else r"\d{1,18}"
    patterns = {
        pa.int64(): f"-?{whole}",
        pa.float64(): rf"-?(({whole}(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))",
        pa.bool_(): "(?i:true|false)",
    }
    possible = {name: [*patterns] for name in names}
    doubtful = {name for name in possible if name in may_group}
    for batch in batches:
        for name in filter(possible.get, possible):
            cells = pc.unique(_cleaned(batch[name]))
            possible[name] = [kind for kind in possible[name] if _all_match(cells, patterns[kind])]
            if name in doubtful and not _all_match(cells, MAYBE_GROUPED):
                doubtful.remove(name)
    return {
        name: kinds[0]
        for name, kinds in possible.items()
        if kinds and not (name in doubtful and kinds[0] == pa.float64())
    }


def keeps_apart(column: pa.ChunkedArray, kind: pa.DataType) -> bool:
    """Whether no two texts become one number, as the versions 1.1 and 1.10 would."""
    texts = pc.unique(_cleaned(column))
    return kind != pa.float64() or len(pc.unique(texts.cast(kind))) == len(texts)


def cast(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    columns = [
        _cleaned(column).cast(types[name]) if name in types else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, names=table.column_names)


def _cleaned(column: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(cells, GAPS), None, cells)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$"), min_count=0).as_py())
