import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

soundfile = pytest.importorskip("soundfile", reason="needs the audio extra")

from benchmarks.audio_ranking import run_world  # noqa: E402
from benchmarks.peers.librosa_spectrograms import spectrograms  # noqa: E402
from ldri_tf.audio import learners, training  # noqa: E402
from ldri_tf.audio.mel import mel_filters  # noqa: E402
from ldri_tf.audio.settings import PRESETS, Sizes  # noqa: E402
from ldri_tf.audio.spectrogram import spectrogram, waveforms  # noqa: E402
from ldri_tf.legacy_keras import tf  # noqa: E402
from ldri_tf.models.seeding import seeded  # noqa: E402

SMALL = Sizes(**PRESETS["small"])
TINY = ["--size", "small", "--set", "width=2", "--set", "batch_size=8"]


def tone(hertz, seconds, rate=8000):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def snippets(path, sizes=SMALL):
    return np.array([spectrogram(waveform, sizes) for waveform in waveforms(str(path), sizes)])


def test_mel_filters_by_hand():
    # 1 + 4900 / 700 = 8, so the edges 700 (2^n - 1) are 0, 700, 2100 and 4900 Hz: bins 0, 1, 3 and 8 of a 16-point FFT.
    expected = np.array([[0, 2, 1, 0, 0, 0, 0, 0], [0, 0, 5, 10, 8, 6, 4, 2]]) / [[3], [35]]
    np.testing.assert_allclose(mel_filters(9800, 16, 2), expected, atol=1e-7)


def test_spectrograms_equal_librosas(tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.01, (25 * 48_000, 2)) + tone(900, 25, 48_000)[:, None] + 0.1
    soundfile.write(tmp_path / "a.wav", sound, 48_000)
    found = snippets(tmp_path / "a.wav", Sizes())
    assert found.shape == (2, 128, 512)
    np.testing.assert_allclose(found, spectrograms(str(tmp_path / "a.wav"), Sizes()), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [("a.wav", 8000, 1), ("a.flac", 96_000, 6), ("a.ogg", 22_050, 2), ("a.mp3", 44_100, 2)],
)
def test_every_format_puts_a_tone_in_its_band(tmp_path, name, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tone(1000, 2.7, rate)[:, None], channels), rate)
    found = snippets(tmp_path / name)
    assert len(found) == 3
    assert mel_filters(8000, 256, 32)[found[1].mean(axis=1).argmax(), 32] > 0  # 1,000 Hz is bin 32.


def test_silence_short_clips_and_empty_filters():
    np.testing.assert_allclose(spectrogram(np.zeros(8192, np.float32), SMALL), -1, atol=1e-4)
    short = spectrogram(tone(500, 0.01).astype(np.float32), SMALL)
    assert short[:, 0].max() > 0.5
    np.testing.assert_allclose(short[:, 2:], -1, atol=1e-4)
    pytest.raises(ValueError, Sizes, window=64).match("mel bands would be empty")


def test_memory_does_not_follow_a_files_length(tmp_path):
    peaks = []
    for seconds in 60, 600:
        soundfile.write(tmp_path / "a.wav", np.zeros(seconds * 16_000, np.int16), 16_000)
        tracemalloc.start()
        count = sum(1 for _ in waveforms(str(tmp_path / "a.wav"), SMALL.model_copy(update={"max_snippets": 9999})))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert count == round(seconds / 1.024)
    assert peaks[1] < 1.2 * peaks[0]


def test_the_full_size_networks_have_the_papers_shapes_and_take_a_step():
    alpr = learners.Alpr(Sizes(), seed=0)
    shapes = [
        layer.output_shape[1:] for layer in alpr.generator.layers if "conv" in layer.name or "reshape" in layer.name
    ]
    assert shapes == [(8, 32, 512), (16, 64, 256), (32, 128, 128), (64, 256, 64), (128, 512, 1)]
    assert [round(network.count_params() / 1e6, 1) for network in (alpr.generator, alpr.encoder)] == [17.5, 6.4]
    real, before = (
        tf.random.uniform([2, 128, 512, 1], -1, 1),
        [n.weights[0].numpy() for n in (alpr.generator, alpr.encoder)],
    )
    assert np.isfinite(list(alpr.step(real).values())).all()
    assert all(
        (network.weights[0] != old).numpy().any()
        for network, old in zip((alpr.generator, alpr.encoder), before, strict=True)
    )
    assert (int(alpr.discriminator_adam[0].iterations), int(alpr.generator_adam[0].iterations)) == (1, 2)
    assert alpr.features(real[:, :, :256]).shape == (2, 4096)


def pitch_accuracy(steps):
    """A linear probe's test accuracy at three classes of pitch, in simulated tones under noise of any loudness."""
    sizes, rng = SMALL.model_copy(update={"mels": 16, "frames": 16, "width": 4}), np.random.default_rng(0)
    hertz = rng.uniform(300, 3000, 600)
    sounds = [tone(f, sizes.seconds) + rng.normal(0, 10 ** rng.uniform(-2.3, -0.3), sizes.samples) for f in hertz]
    images = np.stack([spectrogram(sound, sizes) for sound in sounds])[..., None]
    with seeded(0):
        alpr = learners.Alpr(sizes, seed=0)
    step = tf.function(alpr.step, autograph=False)
    for _ in range(steps):
        step(images[rng.integers(300, size=32)])
    alpr.calibrate([images[:300]])
    features, pitch = scale(alpr.features(images).numpy().astype(float)), np.digitize(hertz, [900, 1800])
    return LogisticRegression(max_iter=500).fit(features[:300], pitch[:300]).score(features[300:], pitch[300:])


def test_training_without_labels_improves_the_features():
    untrained, trained = pitch_accuracy(steps=0), pitch_accuracy(steps=300)
    assert untrained < 0.88 < trained
    assert trained > untrained + 0.06


def test_prepare_train_embed_and_probe(tmp_path, ldri, monkeypatch):
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({"item": [f"e{n}" for n in range(40)], "pitch": ["high", "low"] * 20, "energy": range(40)})
    labels["energy"] = labels["energy"].map("{},5".format)  # With a decimal comma.
    for item, pitch in zip(labels["item"], labels["pitch"], strict=True):
        soundfile.write(tmp_path / f"{item}.wav", tone(rng.uniform(200, 400) * (6 if pitch == "high" else 1), 2), 8000)
    (tmp_path / "corrupt.mp3").write_bytes(b"not audio")
    soundfile.write(tmp_path / "empty.wav", [], 8000)
    labels.assign(text=[f"{n % 2}.0,{x}" for n, x in enumerate(rng.random(40))]).to_csv(
        tmp_path / "labels.csv", index=False
    )
    run = tmp_path / "run"
    prepared = ldri("audio", "prepare", tmp_path, "-o", run, *TINY, "--json").json
    assert (prepared["files"], prepared["snippets"]) == (40, 80)
    assert [path.rpartition("/")[2] for path in pd.read_csv(prepared["skipped_list"])["path"]] == [
        "corrupt.mp3",
        "empty.wav",
    ]
    assert "Run `ldri audio train`" in ldri("audio", "embed", run, "-o", tmp_path / "v.csv", status=2).err

    monkeypatch.setattr(training, "_STEPS_PER_CHECKPOINT", 5)
    command = "audio", "train", run, "--steps", 10, "--loss", "cross-entropy"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(learners.Learner, "calibrate", lambda *_: 1 / 0)
        ldri(*command)
    assert "resuming after step 10" in ldri(*command).err

    ldri("audio", "embed", run, "-o", tmp_path / "v.parquet", "--pca", 3, "--items", tmp_path / "labels.csv")
    embedded = pd.read_parquet(tmp_path / "v.parquet")
    assert np.stack(embedded["audio"].tolist()).shape == (40, 3)
    ldri("audio", "prepare", tmp_path / "e7.wav", "-o", tmp_path / "new", *TINY)
    ldri("audio", "embed", tmp_path / "new", "--model", run, "--pca", 3, "-o", tmp_path / "new.parquet")
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "new.parquet")["audio"][0], embedded["audio"][7], atol=1e-3)

    flags = (
        "--label",
        "pitch,energy",
        "--baselines",
        "untrained,mfcc,ae,vae",
        "--vectors",
        "text",
        "--minutes",
        0.01,
        "--course",
        "pitch",
    )
    found = ldri("audio", "probe", run, tmp_path / "labels.csv", *flags, "-o", tmp_path / "probe.html", "--json").json
    pitch = found["labels"]["pitch"]
    assert list(pitch) == ["alpr", "alpr, first 0.01 min", "untrained", "mfcc", "ae", "vae", "text", "text + alpr"]
    assert min(result["accuracy"] for result in pitch.values()) > 0.65
    assert found["labels"]["energy"]["alpr"]["test clips"] == 8
    assert [slot["p"] < 0.001 for slot in found["courses"]["pitch = low"]] == [True, True]


def test_audio_vectors_improve_the_ranking_of_unseen_items(tmp_path):
    found = run_world(tmp_path, rows=27_000, items=300)
    assert found["with audio"] > found["without audio"] + 0.015
