"""The batch jobs, each beside its peer in the same run."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inputs import SHAPES, fresh, simulated
from benchmarks.measure import WORK, Measured, interleaved, ldri, peer, python, settings

_NO_RANDOM_LOG = settings(interactions__random_exposure="null")


def _rate(run: Measured) -> float:
    """Training rows a second, after the first epoch, which compiles."""
    found = run.json
    return found["data"]["splits"]["train"]["rows"] / np.mean([e["seconds"] for e in found["training"]["history"][1:]])


def training() -> dict[str, Any]:
    config, folder, found = simulated("pure"), fresh("training"), {}
    for backbone, steps in {"deepfm": 512, "nfm": 512, "afm": 128}.items():
        flags = settings(
            model__backbone=backbone, training__epochs=2 if backbone == "afm" else 3, training__patience="null"
        )
        theirs = {"deepctr": peer("deepctr_jobs", "train", config.parent, backbone, steps).json["rows_per_second"]}
        run = ldri("train", config, "-o", folder, "--json", *flags)
        if backbone == "deepfm":
            theirs["pytorch"] = peer("torch_deepfm", config.parent, "fused").json["rows_per_second"]
        found[backbone] = {
            "rows a second": _rate(run),
            "validation GAUC": run.json["training"]["history"][-1]["validation_gauc"],
        }
        found[backbone] |= {f"times {name} ({rate:,.0f})": _rate(run) / rate for name, rate in theirs.items()}
    return found


def training_with_4m_ids() -> dict[str, Any]:
    """Nearly every row trains and every id is kept, so that our table is as large as the peers'."""
    config, folder = simulated("1k"), fresh("training-4m")
    flags = settings(vocabulary__min_count=1, split__test_days=0, split__validation_days=0, training__epochs=2)
    theirs = {
        "deepctr, Adam": peer("deepctr_jobs", "train", config.parent, "deepfm", 8),
        "deepctr, sparse Adagrad": peer("deepctr_jobs", "train", config.parent, "deepfm", 256, "adagrad"),
        "pytorch, sparse Adam": peer("torch_deepfm", config.parent, "sparse"),
    }
    run = ldri("train", config, "-o", folder, "--json", *flags, *_NO_RANDOM_LOG)
    rates = {name: measured.json["rows_per_second"] for name, measured in theirs.items()}
    ratios = {f"times {name} ({rate:,.0f})": _rate(run) / rate for name, rate in rates.items()}
    return {"rows a second": _rate(run), "ids": theirs["deepctr, Adam"].json["ids"], "cost": run.cost} | ratios


def _read_with_arrow(config: Path) -> Measured:
    files = [path for path in config.parent.glob("*_sim.csv") if "random" not in path.name]
    return python("-c", "import sys, pyarrow.csv as c; [c.read_csv(path) for path in sys.argv[1:]]", *files)


def prepare() -> dict[str, Any]:
    config = simulated("pure")
    ours = ldri("prepare", config, "-o", fresh("prepare"), *_NO_RANDOM_LOG)
    theirs = peer("beam_rows", config.parent, fresh("beam-rows") / "records")
    arrow = _read_with_arrow(config)
    large = ldri("prepare", simulated("1k"), "-o", fresh("prepare"), *_NO_RANDOM_LOG)
    return {
        "1.4 M rows": ours.cost,
        f"times row-by-row Beam ({theirs.cost})": theirs.seconds / ours.seconds,
        f"multiple of reading with Arrow ({arrow.cost})": ours.seconds / arrow.seconds,
        "11.7 M rows": large.cost,
        "its multiple of reading with Arrow": large.seconds / _read_with_arrow(simulated("1k")).seconds,
        "its rate over that on 1.4 M rows": SHAPES["1k"]["rows"]
        / large.seconds
        / (SHAPES["pure"]["rows"] / ours.seconds),
    }


def csv_to_model() -> dict[str, Any]:
    config, folder = simulated("pure"), fresh("whole")
    ours, theirs = ldri("train", config, "-o", folder, "--json"), peer("deepctr_jobs", "fit", config.parent)
    history = ours.json["training"]["history"]
    rest = ldri("run", config, "-o", folder)
    enough = next((e["epoch"] for e in history if e["validation_log_loss"] <= theirs.json["log_loss"]), len(history))
    equal = ldri("train", config, "-o", fresh("whole"), *settings(training__epochs=enough))
    return {
        "ldri train": ours.cost,
        "then evaluate and export": rest.cost,
        "ours by epoch": [
            (round(e["validation_log_loss"], 4), round(e["validation_auc"], 4), e["seconds"]) for e in history
        ],
        "deepctr": theirs.json,
        f"times pandas with DeepCTR ({theirs.cost})": theirs.seconds / ours.seconds,
        f"stopped at its quality, after epoch {enough} ({equal.cost})": theirs.seconds / equal.seconds,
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
