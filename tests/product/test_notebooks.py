import ast
import importlib

import nbclient
import nbformat
import pytest

from tests.support import ROOT, python

each_notebook = pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)


def code_cells(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@each_notebook
def test_it_runs_and_shows_a_picture(path, tmp_path, monkeypatch):
    if "audio" in path.stem:
        pytest.importorskip("soundfile", reason="needs the audio extra")
    monkeypatch.setenv("LDRI_SMALL", "1")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path), timeout=300)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(kind.startswith("image/") or "<img" in content for data in shown for kind, content in data.items())


@each_notebook
def test_it_imports_public_names_only(path):
    nodes = list(ast.walk(ast.parse("\n".join(code_cells(path)))))
    assert any(isinstance(node, ast.Import | ast.ImportFrom) and "ldri_tf" in ast.unparse(node) for node in nodes)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ldri_tf"):
            assert node.module in ("ldri_tf", "ldri_tf.audio", "ldri_tf.intent", "ldri_tf.report")
            public = {*importlib.import_module(node.module).__all__, "audio", "intent", "report"}
            assert {alias.name for alias in node.names} <= public


# Colab has imported PIL.Image already. Then pip puts another pillow on the disk, whose plugins do not fit it.
COLAB = """
import importlib.util, io, pathlib, subprocess, PIL.Image

def pip(*_, **__):
    pathlib.Path("PngImagePlugin.py").write_text("raise AttributeError('a plugin of another pillow')")
    PIL.__path__.insert(0, str(pathlib.Path.cwd()))

importlib.util.find_spec, subprocess.run = lambda name: None, pip
{cell}
PIL.Image.new("L", (1, 1)).save(png := io.BytesIO(), "png")
print(png.getvalue()[1:4].decode())
"""


@each_notebook
def test_pictures_still_save_after_the_install_replaces_pillow(path, tmp_path):
    (tmp_path / "ldri_tf-0.whl").touch()
    assert python("-c", COLAB.format(cell=code_cells(path)[0]), cwd=tmp_path).stdout == "PNG\n"
    assert (tmp_path / "PngImagePlugin.py").exists()
