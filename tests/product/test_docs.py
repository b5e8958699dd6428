"""The documented commands and the notebooks run, and the reference is current."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import yaml

import ldri_tf
from tests import support
from tests.support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(("script", "page"), [("config", "config"), ("command", "commands"), ("python", "python")])
def test_the_references_are_current(script, page):
    assert python(ROOT / f"docs/{script}_reference.py").stdout == (ROOT / f"docs/{page}.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()) if not (page.parent / link).exists()
    ] == []


def write_inputs(folder):
    """The files that the pages speak of."""
    support.saved(support.news(), folder).unlink()
    (folder / "interactions.csv").rename(folder / "log.csv")
    (folder / "serving").symlink_to(ROOT / "serving")
    rng, people = np.random.default_rng(0), np.arange(24)
    tables = {
        "people": {"user": people, "topics": rng.choice(["arts", "news"], 24)},
        "channels": {"channel": range(30), "topics": ["arts", "news"] * 15, "popularity": range(30)},
        "episodes": {"item": range(30), "channel": range(30), "released": "2024-01-01"},
        "events": {"user": people, "event": "listen", "channel": people, "time": "2024-01-02", "value": people},
        "labels": {"item": [f"s-{n:03}" for n in people], "lively": people % 2},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)


PAGE_NEEDS = {
    "README.md": ["runs/news/export/1/saved_model.pb"],
    "own-data.md evaluation.md serving.md training.md architecture.md": [
        "scored.csv",
        "lists.csv",
        "runs/frames/report.html",
    ],
    "daily.md": ["released/3/saved_model.pb", "released/models.config"],
    "audio.md": ["items-with-audio.parquet"],
    "intentions.md": ["feed.csv", "trial.html"],
}


@pytest.mark.parametrize("names", PAGE_NEEDS)
def test_the_documented_commands_run(names, tmp_path, monkeypatch, ldri):
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    if names in ("README.md", "daily.md"):
        quick = f"training: {{epochs: 2}}\nactivity: {{enabled: {names == 'README.md'}}}\n"
        (tmp_path / "ldri.yaml").write_text(blocks(PAGES[0], "yaml")[0][1] + quick)
    if names == "audio.md":
        soundfile = pytest.importorskip("soundfile", reason="needs the audio extra")
        (tmp_path / "sounds").mkdir()
        for n in range(24):
            soundfile.write(f"sounds/s-{n:03}.wav", np.sin(np.arange(8000) * (n + 1) / 9), 8000)
    ports = {}
    with ExitStack() as stack:
        for language, text in [
            b for page in names.split() for b in blocks(next(p for p in PAGES if p.name == page), "sh|python")
        ]:
            for command in [text] if language == "python" else re.split(r"\n(?! )", text.strip()):
                for documented, free in ports.items():
                    command = command.replace(f"localhost:{documented}", f"localhost:{free}")
                if language == "python":
                    exec(command, {})
                elif (words := shlex.split(command))[:2] == ["ldri", "serve"]:  # On free ports.
                    server = stack.enter_context(ldri_tf.Server(words[2], 0, 0))
                    ports |= {"8501": server.rest_url.rpartition(":")[2], "8500": server.grpc_url.rpartition(":")[2]}
                elif words[0] == "ldri":
                    ldri(*words[1:])
                else:
                    printed = subprocess.check_output(
                        [sys.executable if word == "python" else word for word in words], text=True
                    )
                    assert re.search(r"0\.\d{4}", printed)
    assert all((tmp_path / path).exists() for path in PAGE_NEEDS[names])


def test_every_page_with_commands_is_run():
    assert {page.name for page in PAGES if blocks(page, "sh|python")} == set(" ".join(PAGE_NEEDS).split())


@pytest.mark.parametrize("fixture", ["format-1", "format-2", "format-2-clicks", "format-3", "format-3-base-score"])
def test_a_stored_run_folder_still_opens(tmp_path, fixture):
    from ldri_tf.serving.local.session import Servable

    run = shutil.copytree(ROOT / "tests/fixtures" / fixture, tmp_path / "run")
    expected, model = pd.read_csv(run / "expected.csv", dtype={"reader": str}), ldri_tf.load(run)
    rows = expected.drop(columns=[*support.OUTPUTS, "release_interval"])
    exported = support.through_session(Servable(str(run / "export/1")), support.raw_rows(model, rows))
    for name in support.OUTPUTS:
        np.testing.assert_allclose([model.score(rows)[name], exported[name]], [expected[name]] * 2, atol=1e-5)
    assert model.metrics["test"]["counts"]["rows"] == len(model.scored())
    assert model.curves()["rows"].sum() > 0


def test_a_daily_job_that_the_first_release_began_goes_on(tmp_path, ldri):
    run, base = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "run"), tmp_path / "base"
    shutil.copytree(run / "export", base)
    stored = yaml.safe_load((run / "config.yaml").read_text())
    tables = support.news(rows=12_000)
    config = stored | {
        name: stored[name] | {"path": tables[name]["path"]} for name in ("interactions", "items", "users")
    }
    line = "run", support.saved(config, tmp_path), "-o", run, "--set", f"training.warm_start={run}", "--push", base
    outcome = ldri(*line)
    assert "starting cold" in outcome.err
    assert "pass  against live" in outcome.out
    assert (base / "2/saved_model.pb").exists()
