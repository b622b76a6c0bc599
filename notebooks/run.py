"""Run the notebooks, and fail at the first error. With --save, also store their outputs."""

import argparse
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
CELL_SECONDS = 600


def run(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        timeout=CELL_SECONDS,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    )
    return client.execute()


def divert_stderr(notebook: nbformat.NotebookNode) -> None:
    """Show warnings and notices here instead of storing them, as they are about this machine."""
    for cell in notebook.cells:
        for output in [each for each in cell.get("outputs", ()) if each.get("name") == "stderr"]:
            sys.stderr.write(output.text)
            cell.outputs.remove(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all of them")
    parser.add_argument("--save", action="store_true", help="replace the stored outputs")
    arguments = parser.parse_args()
    for path in arguments.notebooks or sorted(FOLDER.glob("*.ipynb")):
        print(path.name, flush=True)
        notebook = run(path)
        divert_stderr(notebook)
        if arguments.save:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
