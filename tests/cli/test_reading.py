"""A file gives the clean file's predictions, or a message that names the cause."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuboost import HistogramTreeRegressor
from gpuboost.cli import source

pytestmark = pytest.mark.usefixtures("files")


def predicted(run, *arguments):
    return run("predict", "model.zip", "--device", "cpu", *arguments).table["prediction"]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n"), ""),
        (lambda text: "Shops\n\n" + text, "skipped 2 lines above the header"),
        (lambda text: "size,,,,,\n,,,,,\n" + text, "skipped 2 lines above the header"),
        (lambda text: text.replace("\n", "\n\n,,,,,\n", 2), "skipped 2 empty rows"),
        (lambda text: text.replace("\n", ",,\n"), ""),
        (lambda text: text.replace("size", " SIZE ").replace("\n,", "\nNA,"), ""),
    ],
)
def test_a_spreadsheets_habits_change_nothing(run, change, note):
    Path("new.csv").write_bytes(change(Path("shops.csv").read_text("utf-8")).encode())
    result = run("predict", "model.zip", "new.csv")
    assert result.out == run("predict", "model.zip", "shops.csv").out
    assert result.err.count("\n") == bool(note)
    assert note in result.err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(run, shops, model, encoding):
    shops.to_csv("new.csv", index=False, sep=";", decimal=",", encoding=encoding)
    assert "--encoding" in run("predict", "model.zip", "new.csv").error
    found = predicted(run, "new.csv", "--encoding", encoding)
    np.testing.assert_allclose(found, model.predict(shops), rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text + "1,2,3,4,5,6,7\n", "line 122: it has more cells than the 6"),
        (lambda text: text + "Total,3\n", "line 122: it has fewer cells than the 6"),
        (lambda text: text + '1,7,"open,2024-01-01,True,1\n', "quote"),
        (lambda text: f"Shops\n{text}Total,3\n", "If it is the header, remove the lines above"),
        (lambda text: text + text, "repeats its header"),
        (lambda text: text.replace("city", "code"), "several columns named 'code'"),
        (lambda text: text.replace("city", "town"), "lacks columns that it had in fit: 'city'"),
        (lambda text: text.partition("\n")[0], "has no rows"),
        (lambda text: "1,2\n3,4\n", "Add a header"),
        (lambda text: "", "is empty"),
        (lambda text: "PK\x03\x04", "workbook"),
        (lambda text: "PAR1", "damaged Parquet"),
    ],
)
def test_no_row_is_lost_from_a_faulty_file(run, change, cause):
    Path("new.csv").write_bytes(change(Path("shops.csv").read_text("utf-8")).encode())
    result = run("predict", "model.zip", "new.csv")
    assert cause in result.error
    assert not result.out


@pytest.mark.parametrize("name", ["s*.csv", "shop[s].csv", "it's.csv", "y=1/a.csv", "s3://a.csv"])
def test_a_name_is_no_pattern_and_no_address(run, shops, name):
    Path(name).parent.mkdir(exist_ok=True)
    shops[:7].to_csv(Path(name).absolute(), index=False)
    assert len(predicted(run, name)) == 7


def test_mixed_line_ends_are_named_with_their_remedy(run):
    Path("new.csv").write_bytes(Path("shops.csv").read_bytes().replace(b"\n", b"\r\n", 9))
    assert "--encoding utf-8" in run("predict", "model.zip", "new.csv").error
    assert predicted(run, "new.csv", "--encoding", "utf-8").equals(predicted(run, "shops.csv"))


def test_standard_input_and_gzip(run, monkeypatch):
    content, expected = Path("shops.csv").read_bytes(), predicted(run, "shops.csv")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert predicted(run, "-").equals(expected)
    Path("shops.csv.gz").write_bytes(gzip.compress(content))
    assert predicted(run, "shops.csv.gz").equals(expected)


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_a_batch_is_read_as_the_whole_file_is(run, shops, model, monkeypatch, name):
    """The first batch has only days up to 12, and one has only a remark for a size."""
    shops = shops[:21].assign(size=shops["size"].where(shops.index != 20))
    sizes = shops["size"].map(str).where(shops.index != 20, "ask us")
    written = shops.assign(day=shops["day"].dt.strftime("%d/%m/%Y"), size=sizes)
    (written.to_csv if name == "new.csv" else written.to_parquet)(name, index=False)
    monkeypatch.setattr(source, "MOST_CELLS", 6 * 10)
    np.testing.assert_allclose(predicted(run, name), model.predict(shops), rtol=1e-6)


@pytest.mark.parametrize(
    ("separator", "cells"), [(",", [1, 2, 3, 4, 1.125]), (";", [100, 200, 300, 400, 1125])]
)
def test_a_point_may_set_off_thousands_only_beside_another_separator(run, separator, cells):
    X = pd.DataFrame({"a": cells * 9})
    HistogramTreeRegressor(min_samples_leaf=1).fit(X, X["a"]).save("model.zip")
    lines = ["a", *cells[:-1] * 2, *cells[:-1], "1.125", *np.arange(5, 15)]
    Path("new.csv").write_text("".join(f"{line}{separator}x{line}\n" for line in lines))
    assert predicted(run, "new.csv")[12] == pytest.approx(cells[-1])


def test_numbers_that_were_categories_are_found_however_they_are_written(run):
    X = pd.DataFrame({"shop": pd.Categorical([7, 8, 9] * 9)})
    model = HistogramTreeRegressor(min_samples_leaf=1).fit(X, [1, 2, 3] * 9)
    model.save("model.zip")
    Path("new.csv").write_text("shop\n007\n8.0\n\n10\n")
    expected = model.predict(pd.DataFrame({"shop": [7, 8, None, 10]}))
    np.testing.assert_allclose(predicted(run, "new.csv"), expected, rtol=1e-6)
