"""Every public name has a docstring, and its example runs."""

import doctest
import inspect
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from tests import support
from tests.product.test_docs import write_inputs

PUBLIC = dict(runpy.run_path(str(support.ROOT / "docs/python_reference.py"))["public_names"]())
WITH_EXAMPLES = [name for name, value in PUBLIC.items() if ">>>" in (inspect.getdoc(value) or "")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, quick_config, quick_run):
    soundfile = pytest.importorskip("soundfile", reason="needs the audio extra")
    folder = tmp_path_factory.mktemp("examples")
    write_inputs(folder)
    shutil.copytree(quick_run.folder, folder / "runs/news")
    shutil.copy(quick_config, folder / "ldri.yaml")
    shutil.copy(folder / "log.csv", folder / "interactions.csv")
    (folder / "sounds").mkdir()
    for n in range(24):
        soundfile.write(folder / f"sounds/s-{n:03}.wav", np.sin(np.arange(8000) * (n + 1) / 9), 8000)
    return folder


def test_every_public_function_says_what_it_returns_and_has_an_example():
    assert [name for name, value in PUBLIC.items() if not inspect.getdoc(value)] == []
    functions = [name for name, value in PUBLIC.items() if name.startswith("ldri_tf") and inspect.isfunction(value)]
    assert [name for name in functions if name not in WITH_EXAMPLES or "Returns:" not in PUBLIC[name].__doc__] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_runs(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), {"pd": pd, "ldri_tf": ldri_tf}, name, None, 0
    )
    printed = []
    assert doctest.DocTestRunner().run(example, out=printed.append).failed == 0, "".join(printed)
