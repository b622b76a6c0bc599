"""The examples, and the code in the README and the manual, run as they stand."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
NEEDS_A_GPU = re.compile(r"^(import|from) (cupy|cudf|cuml)\b", re.MULTILINE)


def code_blocks(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [block for block in blocks if not NEEDS_A_GPU.search(block)]


PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_blocks(page)
]


def test_the_example_classifies_well(capsys):
    runpy.run_path(ROOT / "examples" / "breast_cancer.py")
    accuracy = re.search(r"Test accuracy: (\S+)", capsys.readouterr().out)[1]
    assert float(accuracy) > 0.93


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_fits_a_model(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    request.addfinalizer(lambda: pyplot.close("all"))
    names = {}
    for number, block in enumerate(code_blocks(page), 1):
        exec(compile(block, f"{page.name}, example {number}", "exec"), names)
    assert names["model"].n_iter_ > 1
