"""The examples, and the code in the README and the manual, run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *(ROOT / "docs" / f"{n}.md" for n in ("gpuboost", "guide", "families")),
]


def test_the_example_classifies_well(capsys):
    runpy.run_path(ROOT / "examples" / "breast_cancer.py")
    accuracy = re.search(r"Test accuracy: (\S+)", capsys.readouterr().out)[1]
    assert float(accuracy) > 0.93


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_fits_a_model(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert names["model"].n_iter_ > 1
