import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import HERE

NOTEBOOKS = sorted((HERE.parent / "notebooks").glob("*.ipynb"))


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return sum("image/png" in output.get("data", ()) for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_draws_the_figures_that_it_shows_when_opened(path):
    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    assert pictures(notebook) == stored > 0
