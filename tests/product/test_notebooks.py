import nbclient
import nbformat
import pytest

from tests.support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_shows_a_picture(path, tmp_path, monkeypatch):
    if "audio" in path.stem:
        pytest.importorskip("soundfile", reason="needs the audio extra")
    monkeypatch.setenv("LDRI_SMALL", "1")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path), timeout=300)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(kind.startswith("image/") or "<img" in content for data in shown for kind, content in data.items())
