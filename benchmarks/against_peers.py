"""The batch jobs, each beside its peer in the same run."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inputs import SHAPES, fresh, simulated
from benchmarks.measure import WORK, Measured, interleaved, ldri, peer, python, settings
from ldri_tf.io import files

_NO_RANDOM_LOG = settings(interactions__random_exposure="null")


def _rate(run: Measured) -> float:
    """Training rows a second, after the first epoch, which compiles."""
    found = run.json
    return found["data"]["splits"]["train"]["rows"] / np.mean([e["seconds"] for e in found["training"]["history"][1:]])


def _fastest_deepctr(folder: Path, backbone: str, steps: int, optimizers: Sequence[str]) -> tuple[str, float]:
    runs = {name: peer("deepctr_jobs", "train", folder, backbone, steps, name) for name in optimizers}
    best = max(runs, key=lambda name: runs[name].json["rows_per_second"])
    return f"deepctr, {best}", runs[best].json["rows_per_second"]


def _against(run: Measured, theirs: dict[str, float]) -> dict[str, Any]:
    found = {"rows a second": _rate(run), "cost": run.cost}
    found["validation log loss"] = run.json["training"]["history"][-1].get("validation_log_loss")
    return found | {f"times {name} ({rate:,.0f})": _rate(run) / rate for name, rate in theirs.items()}


def training() -> dict[str, Any]:
    config, folder, found = simulated("pure"), fresh("training"), {}
    for backbone, steps in {"deepfm": 256, "nfm": 256, "afm": 64}.items():
        flags = settings(model__backbone=backbone, training__epochs=2, training__patience="null")
        theirs = dict([_fastest_deepctr(config.parent, backbone, steps, ["adam-xla", "adagrad", "adagrad-xla"])])
        if backbone == "deepfm":
            theirs["pytorch"] = peer("torch_deepfm", config.parent, "fused").json["rows_per_second"]
        found[backbone] = _against(ldri("train", config, "-o", folder, "--json", *flags), theirs)
    return found


def training_on_the_real_slice() -> dict[str, Any]:
    """DeepFM on KuaiRand-Pure's slice in `LDRI_TEST_DATA`. The peer takes about as many rows, from its start."""
    config = Path(os.environ["LDRI_TEST_DATA"]) / "kuairand-pure/ldri.yaml"
    flags = settings(activity__enabled="false", training__epochs=3, training__patience="null")
    theirs = dict([_fastest_deepctr(config.parent, "deepfm", 128, ["adam-xla", "adagrad", "adagrad-xla"])])
    return _against(ldri("train", config, "-o", fresh("real-slice"), "--json", *flags), theirs)


def cores() -> dict[str, Any]:
    """To the early stop: one replica on one core, one on all, and the default."""
    config, folder, found, allowed = simulated("pure"), fresh("cores"), {}, os.sched_getaffinity(0)
    ldri("prepare", config, "-o", folder)
    for name, (cpus, replicas) in {
        "one core": ({min(allowed)}, 1),
        "one replica": (allowed, 1),
        "default": (allowed, "null"),
    }.items():
        os.sched_setaffinity(0, cpus)
        files.remove(f"{folder}/model")
        run = ldri("train", config, "-o", folder, "--json", *settings(training__replicas=replicas))
        losses = [epoch["validation_log_loss"] for epoch in run.json["training"]["history"]]
        found[name] = f"{_rate(run):,.0f} rows/s; log loss {min(losses):.4f} in {len(losses)} epochs; {run.cost}"
    return found


def training_with_7m_ids() -> dict[str, Any]:
    """Nearly every row trains and every id is kept, so that our table is as large as the peers'."""
    config, folder = simulated("1k"), fresh("training-7m")
    flags = settings(vocabulary__min_count=1, split__test_days=0, split__validation_days=0, training__epochs=2)
    theirs = dict([_fastest_deepctr(config.parent, "deepfm", 256, ["adagrad"])])
    theirs["pytorch, sparse Adam"] = peer("torch_deepfm", config.parent, "sparse").json["rows_per_second"]
    return _against(ldri("train", config, "-o", folder, "--json", *flags, *_NO_RANDOM_LOG), theirs)


def prepare() -> dict[str, Any]:
    found = {}
    for shape in "pure", "1k":
        config, folder = simulated(shape), fresh("duckdb")
        ours = ldri("prepare", config, "-o", fresh("prepare"), *_NO_RANDOM_LOG)
        theirs = peer("duckdb_prepare", config.parent, folder.with_suffix(".parquet"))
        found[f"{SHAPES[shape]['rows']:,} rows"] = (
            f"{ours.cost}; DuckDB {theirs.cost}: {theirs.seconds / ours.seconds:.2f}x"
        )
    return found


def clicks_to_model() -> dict[str, Any]:
    """From 1.4 M simulated clicks to a model, as whole processes. Both are then measured on our test requests."""
    site, run = WORK / "clicks", fresh("clicks")
    if not (site / "ldri.yaml").exists():
        ldri(
            "simulate",
            "-o",
            site,
            *settings(rows=2_750_000, users=27_285, items=7_583, days=14, unit="hour", clicks_only=True),
        )
    ours = ldri("train", site / "ldri.yaml", "-o", run, "--json")
    splits = ours.json["data"]["splits"]
    theirs = peer(
        "click_trees", "fit", site, run / "trees.txt", splits["validation"]["first_time"], splits["test"]["first_time"]
    )
    ldri("evaluate", site / "ldri.yaml", "-o", run)
    return {
        "clicks": ours.json["data"]["counts"]["kept"],
        "ours": ours.cost,
        "epochs": ours.json["training"]["history"],
        f"times pandas with LightGBM ({theirs.cost})": theirs.seconds / ours.seconds,
        "mrr": peer("click_trees", "measure", site, run / "trees.txt", run).json,
    }


def whole_run_at_1k() -> dict[str, Any]:
    run = ldri("run", simulated("1k"), "-o", folder := fresh("whole-1k"), "--json", *settings(training__epochs=2))
    size = sum(path.stat().st_size for path in (folder / "export").rglob("*") if path.is_file())
    load = python("-c", f"from ldri_tf.serving.local.session import Servable; Servable({str(folder / 'export/1')!r})")
    epochs = len(run.json["training"]["history"])
    return {
        "run": run.cost,
        "epochs": epochs,
        "GAUC": run.json["test"]["score"]["gauc"],
        "export GB": size / 2**30,
        "load": load.cost,
    }


def score() -> dict[str, Any]:
    folder, rows = WORK / "out" / "scorer", simulated("10m").parent
    ldri("train", simulated("pure"), "-o", folder, *settings(training__epochs=1))
    ours = ldri("score", folder, rows / "log_standard_sim.csv", "-o", (output := fresh("scores")) / "ours.csv")
    theirs = peer("deepctr_jobs", "score", rows, output / "theirs.csv")
    shutil.rmtree(output)
    return {"10 M rows": ours.cost, f"times pandas with DeepCTR ({theirs.cost})": theirs.seconds / ours.seconds}


def metrics() -> dict[str, Any]:
    runs = {name: peer("top_k", name, 10_000_000) for name in ("ours", "pytrec_eval", "ranx")}
    ours = runs.pop("ours")
    return {"seconds": ours.json["seconds"], "GB, with the DataFrame": ours.gigabytes} | {
        name: {
            "times": run.json["seconds"] / ours.json["seconds"],
            "equal": bool(np.allclose(run.json["values"], ours.json["values"])),
        }
        for name, run in runs.items()
    }


def spectrograms() -> dict[str, Any]:
    import soundfile

    from benchmarks.peers import librosa_spectrograms
    from ldri_tf.audio.settings import Sizes
    from ldri_tf.audio.spectrogram import spectrogram, waveforms

    (folder := fresh("sound")).mkdir()
    sizes, found = Sizes(), {}
    for name, rate in {"44k.wav": 44_100, "48k.flac": 48_000, "44k.mp3": 44_100}.items():
        with soundfile.SoundFile(path := str(folder / name), "w", rate, 2) as file:
            for n in range(120):
                file.write(np.random.default_rng(n).normal(0, 0.1, (rate, 2)))
        calls = {
            "ours": lambda path=path: [spectrogram(waveform, sizes) for waveform in waveforms(path, sizes)],
            "librosa": lambda path=path: librosa_spectrograms.spectrograms(path, sizes),
        }
        times = interleaved(calls, 7)
        found[f"{name}, times librosa"] = np.median(times["librosa"]) / np.median(times["ours"])
    return found
