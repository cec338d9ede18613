"""The notebook, the demo of diagnose and the README's pictures."""

import html
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

from demos import pictures


def test_the_notebook_runs_and_shows_its_pictures_inline(
    pytestconfig, tmp_path, monkeypatch, decode_payload
):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(pytestconfig.rootpath / "demos" / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert (kinds.count("image/svg+xml"), kinds.count("text/html")) == (7, 4)
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    _, explorer, _ = [SimpleNamespace(html=html.unescape(x)) for x in pages if "<iframe" in x]
    (boxes, *_) = [view["boxes"] for view in decode_payload(explorer)["views"]]
    assert {"signals", "weights", "state = step ×10", "error"} == {box["title"] for box in boxes}


def test_each_fix_works_and_every_picture_is_made(pytestconfig, tmp_path):
    vanishing, elu, dying, leaky = pictures.main(tmp_path).values()
    plt.close("all")
    assert [problems for _, problems in (vanishing, elu, dying, leaky)] == [
        ["vanishing"],
        [],
        ["dead"],
        [],
    ]
    assert elu[0] < vanishing[0] / 5 and leaky[0] < dying[0] / 5
    stored = {path.name for path in (pytestconfig.rootpath / "docs" / "images").iterdir()}
    assert {path.name for path in tmp_path.iterdir()} <= stored
