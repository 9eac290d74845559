"""Each notebook runs cleanly, and is committed in a state that reads well unrun."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.output_widget import OutputWidget
from nbformat import NotebookNode

FOLDER = Path(__file__).parent
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
MAX_BYTES = 1_000_000
# Only a guard against hanging: a cell needs a few seconds.
CELL_TIMEOUT = 300
MACHINE_PATH = re.compile(r"/(?:home|Users|root|tmp|var|opt|usr|work)/|\b[A-Z]:\\|site-packages")
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook: NotebookNode, *, sliders: bool) -> list[NotebookNode]:
    """Return the code cells that have the tag `slider`, or those that do not."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [cell for cell in cells if ("slider" in cell.metadata.get("tags", [])) == sliders]


def complaints(outputs: list[dict]) -> list[dict]:
    return [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]


def figures(outputs: list[dict]) -> int:
    return sum("image/png" in out.get("data", {}) for out in outputs)


def shown(cell: NotebookNode) -> tuple[bool, int]:
    """Return what does not depend on rounding: whether there is output, and how many figures."""
    return bool(cell.outputs), figures(cell.outputs)


def test_the_index_lists_every_notebook():
    listed = re.findall(r"\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert listed
    assert listed == [path.name for path in NOTEBOOKS]


@each_notebook
def test_reads_well_unrun(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert path.stat().st_size < MAX_BYTES

    cells = code_cells(notebook, sliders=False)
    outputs = [out for cell in cells for out in cell.outputs]
    counts = [cell.execution_count for cell in cells]
    assert None not in counts, "a cell was not run"
    assert counts == sorted(set(counts)), "the cells were run out of order"
    assert figures(outputs)
    assert not complaints(outputs)

    # A saved widget has no kernel behind it, and shows as an error.
    assert not any(cell.outputs for cell in code_cells(notebook, sliders=True))
    text = re.sub(r'"image/png": "[^"]*"', "", json.dumps(notebook, ensure_ascii=False))
    assert "vnd.jupyter.widget" not in text
    assert not MACHINE_PATH.findall(text)
    assert all((FOLDER / link).exists() for link in re.findall(r"\((\w+\.ipynb)\)", text))


@each_notebook
def test_runs(path, tmp_path, monkeypatch):
    # Echoing a widget's output to the kernel can stall nbclient until its timeout (nbclient#312).
    monkeypatch.setattr(OutputWidget, "send", lambda *_, **__: None)
    saved, notebook = (nbformat.read(path, as_version=4) for _ in range(2))
    NotebookClient(notebook, timeout=CELL_TIMEOUT, kernel_name="python3").execute(cwd=tmp_path)

    cells = code_cells(notebook, sliders=False)
    assert not complaints([out for cell in cells for out in cell.outputs])
    assert list(map(shown, cells)) == list(map(shown, code_cells(saved, sliders=False)))

    # `interact` catches its function's errors, and shows them inside the widget.
    widgets = notebook.metadata.widgets[WIDGET_STATE]["state"].values()
    outputs = [out for widget in widgets for out in widget["state"].get("outputs", [])]
    assert not complaints(outputs)
    assert figures(outputs) == len(code_cells(notebook, sliders=True))


def test_figures_keep_showing_when_the_first_one_is_ours():
    plot = "import certify as ct\nct.GaussianKernel(1).plot();"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(plot) for _ in range(2)])
    NotebookClient(notebook, timeout=CELL_TIMEOUT).execute()
    assert [figures(cell.outputs) for cell in notebook.cells] == [1, 1]
