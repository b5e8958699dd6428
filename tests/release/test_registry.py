"""The registry's rules, on a disk and on an object store, with stand-ins for exports."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import ldri_tf
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.model_config import ModelConfig
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.release import registry
from ldri_tf.release.push import check_base, list_versions
from ldri_tf.release.registry import Registry, ReleaseInfo
from tests.support import ROOT

OTHER_MODEL = """# Ask the search team first.
model_config_list { config { name: "search" base_path: "/models/search" version_labels { key: "stable" value: 77 } } }
"""


@pytest.fixture(params=["", "memory://"])
def base(request, tmp_path):
    return f"{request.param}{tmp_path}/base"


def fake_export(base, name, ancestors=()):
    """An export "a" of model "A", or "a2" for another export of it."""
    folder = f"{base}-{name}"
    files.write_text(f"{folder}/saved_model.pb", name)
    files.write_text(f"{folder}/variables/variables.index", name)
    metadata = ExportMetadata(fingerprint=name, model=name.rstrip("2").upper(), ancestors=list(ancestors))
    files.write_json(f"{folder}/{versions.METADATA}", metadata.model_dump())
    return folder


def push(base, name, ancestors=(), canary=False):
    """What `ldri push` does once the gate has passed. None if the export is withdrawn."""
    export = fake_export(base, name, ancestors)
    while not (seen := Registry(base)).is_withdrawn(versions.metadata(export)):
        if number := registry.release(seen, export, ReleaseInfo(canary=canary)):
            return number
    return None


def labelled(base):
    return {
        label: files.read_bytes(f"{base}/{n}/saved_model.pb").decode() for label, n in ModelConfig(base).labels.items()
    }


def test_labels_rollback_and_pruning(base):
    for name in "abc":
        push(base, name)
    push(base, "d", canary=True)
    assert (ModelConfig(base).wanted([1, 2, 3, 4]), labelled(base)) == ([2, 3, 4], {"stable": "c", "canary": "d"})
    assert ldri_tf.rollback(base) == {"version": 5, "copy_of": 3, "withdrew": 4}
    assert ldri_tf.rollback(base)["copy_of"] == 2
    assert [version["withdrawn"] for version in list_versions(base)] == [False, False, True, True, True, False]
    push(base, "e", canary=True)
    assert registry.prune(base, keep=1) == [1, 2, 3, 4]
    assert labelled(base) == {"stable": "b", "canary": "e"}
    ldri_tf.rollback(base)
    pytest.raises(InputError, ldri_tf.rollback, base).match("no earlier version")
    assert push(base, "c") is None


def test_a_first_canary_stays_stable_under_the_next(base):
    push(base, "a", canary=True)
    push(base, "b", canary=True)
    assert labelled(base) == {"stable": "a", "canary": "b"}
    assert ldri_tf.rollback(base)["copy_of"] == 1


def test_another_export_of_the_same_model_can_be_rolled_back(base):
    push(base, "a")
    push(base, "a2")
    assert ldri_tf.rollback(base)["copy_of"] == 1
    assert push(base, "a2") is None
    assert push(base, "b", ancestors="A") == 4


def test_a_rollback_to_a_version_withdraws_all_since_and_can_restore_one(base):
    for name, ancestors in ("a", ""), ("b", "A"), ("c", "AB"):
        push(base, name, ancestors)
    ldri_tf.rollback(base, to=1)
    assert [push(base, "b", "A"), push(base, "d", "AB")] == [None, None]
    ldri_tf.rollback(base, to=2)
    assert push(base, "d", "AB") == 6
    assert push(base, "c", "AB") is None


@pytest.mark.parametrize(("ancestors", "stable"), [("", "c"), ("AB", "a")])
def test_a_rollback_while_a_push_copies_is_kept(base, monkeypatch, ancestors, stable):
    push(base, "a")
    push(base, "b")
    copy = files.copy

    def copy_after_a_rollback(source, target):
        if source.endswith("-c/saved_model.pb"):
            monkeypatch.undo()
            ldri_tf.rollback(base)
        copy(source, target)

    monkeypatch.setattr(files, "copy", copy_after_a_rollback)
    push(base, "c", ancestors)
    assert labelled(base)["stable"] == stable
    assert "B" in Registry(base).withdrawn


def test_a_base_of_format_1_keeps_a_withdrawal_that_its_highest_version_missed(tmp_path):
    base, notes = str(tmp_path / "base"), [{"canary": True}, {}, {"withdrawn": ["B"], "copy_of": 1}, {"withdrawn": []}]
    for number, (name, note) in enumerate(zip("abac", notes, strict=True), 1):
        export = fake_export(base, name)
        files.write_json(f"{export}/assets.extra/release.json", {"format": 1} | note)
        os.renames(export, f"{base}/{number}")
    ldri_tf.rollback(base)
    assert (labelled(base)["stable"], push(base, "b")) == ("a", None)


def test_pushes_at_once_each_get_a_whole_version(base):
    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(lambda name: push(base, name), "abcd"))
    assert sorted(numbers) == versions.numbers(base) == [1, 2, 3, 4]
    assert [files.read_bytes(f"{base}/{n}/saved_model.pb").decode() for n in numbers] == list("abcd")
    assert ModelConfig(base).labels == {"stable": 4, "canary": 4}


def test_other_models_in_the_config_stay(base):
    files.write_text(f"{base}/models.config", OTHER_MODEL)
    push(base, "a")
    files.write_text(f"{base}/models.config", ModelConfig(base)._text.replace(f'"{base}"', '"/mounted/elsewhere"'))
    push(base, "b")
    ldri_tf.rollback(base)
    text = files.read_bytes(f"{base}/models.config").decode()
    assert all(part in text for part in ("# Ask the search team", '"/models/search"', "value: 77"))
    assert (ModelConfig(base).base_path, ModelConfig(base).labels) == ("/mounted/elsewhere", {"stable": 3, "canary": 3})


@pytest.mark.parametrize(
    ("text", "problem"), [(OTHER_MODEL.replace('"search"', '"ldri"'), "already serves"), ("{", "Mend")]
)
def test_a_config_that_cannot_be_kept_refuses_the_push(base, text, problem):
    files.write_text(f"{base}/models.config", text)
    pytest.raises(InputError, check_base, base, "run").match(problem)


def test_a_withdrawn_version_can_be_removed_and_stays_withdrawn(base, ldri):
    push(base, "a")
    push(base, "b")
    assert "Roll it back first" in ldri("remove", base, 2, status=2).err
    ldri("rollback", base)
    ldri("remove", base, 2)
    assert ModelConfig(base).wanted(versions.numbers(base)) == [1, 3]
    assert push(base, "b") is None


@pytest.mark.parametrize("released", [True, False])
def test_the_docker_image_serves_the_labels(tmp_path, released):
    base = str(tmp_path / "base")
    files.write_text(f"{base}/models.config", OTHER_MODEL)
    for name in "abcdefghij":
        push(base, name, canary=name == "j")
    if not released:
        files.remove(f"{base}/models.config")
    text = subprocess.check_output(["bash", ROOT / "serving/pin_labels.sh", base], text=True)
    files.write_text(f"{base}/models.config", text)
    config, stable = ModelConfig(base), 9 if released else 10
    assert (config.base_path, config.labels) == (base, {"stable": stable, "canary": 10})
    assert config.wanted(versions.numbers(base)) == sorted({stable, 10})
    assert not any("batching" in path.read_text() for path in (ROOT / "serving").iterdir() if path.is_file())


class Killed(BaseException):
    pass


class Releases(RuleBasedStateMachine):
    """Random commands, against a plain account of what was stable and what was taken back."""

    scheme = ""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.base = f"{self.scheme}{self.folder.name}/base"
        self.made, self.ancestors, self.withdrawn = 0, {}, set()
        self.stable, self.canary, self.config_is_due = [], None, False

    def teardown(self):
        files.remove(f"{self.scheme}{self.folder.name}")
        self.folder.cleanup()

    def new_model(self, parent):
        self.made += 1
        names, name = list(self.ancestors), f"m{self.made}x"
        parent = names[parent % len(names)] if names and parent is not None else None
        self.ancestors[name] = [*self.ancestors[parent], parent.upper()] if parent else []
        return name

    def is_tainted(self, name):
        return bool({name, *map(str.lower, self.ancestors[name])} & self.withdrawn)

    def note_push(self, name, canary):
        self.canary = name
        if not canary or not self.stable:
            self.stable.append(name)

    def note_rollback(self):
        """Everything that was pushed after the restored version is withdrawn."""
        copied = Registry(self.base).canary.release.copy_of
        restored = Registry(self.base).canary.metadata.fingerprint
        assert restored == [name for name in self.stable if name != self.canary and not self.is_tainted(name)][-1]
        later = {v.metadata.fingerprint for v in Registry(self.base).versions if v.number > copied} - {restored}
        assert self.canary in later
        self.withdrawn |= later - set(map(str.lower, self.ancestors[restored]))
        self.stable = [name for name in self.stable if name not in later]
        self.note_push(restored, canary=False)

    @rule(parent=st.none() | st.integers(0, 9), canary=st.booleans())
    def push_new(self, parent, canary):
        name = self.new_model(parent)
        before = None if self.config_is_due else ModelConfig(self.base)
        assert (push(self.base, name, self.ancestors[name], canary) is None) == self.is_tainted(name)
        if not self.is_tainted(name):
            self.note_push(name, canary)
            self.config_is_due = False
            if before and before.labels:  # TF Serving must have loaded, under the old config, what the labels move to.
                loaded = before.wanted(versions.numbers(self.base))
                assert {*before.labels.values(), *ModelConfig(self.base).labels.values()} <= set(loaded)

    @precondition(lambda self: self.canary and self.canary != self.stable[-1])
    @rule()
    def promote(self):
        assert push(self.base, self.canary, self.ancestors[self.canary])
        self.note_push(self.canary, canary=False)
        self.config_is_due = False

    @precondition(lambda self: self.stable and Registry(self.base).fallback and not self.config_is_due)
    @rule()
    def roll_back(self):
        ldri_tf.rollback(self.base)
        self.note_rollback()

    @precondition(lambda self: self.stable and Registry(self.base).fallback and not self.config_is_due)
    @rule(parent=st.none() | st.integers(0, 9))
    def roll_back_during_a_push(self, parent):
        name, seen = self.new_model(parent), Registry(self.base)
        self.roll_back()
        assert registry.release(seen, fake_export(self.base, name, self.ancestors[name]), ReleaseInfo()) is None

    @precondition(lambda self: self.stable and not self.config_is_due)
    @rule(keep=st.integers(1, 3))
    def prune(self, keep):
        fallback = Registry(self.base).fallback
        registry.prune(self.base, keep)
        assert Registry(self.base).fallback == fallback

    @precondition(lambda self: self.stable and not self.config_is_due)
    @rule(writes=st.integers(0, 16), is_rollback=st.booleans())
    def kill(self, writes, is_rollback):
        """From some write on nothing more reaches the store, not even the clearing up."""
        name, highest = self.new_model(None), Registry(self.base).canary.number
        is_rollback = is_rollback and bool(Registry(self.base).fallback)
        export, left = fake_export(self.base, name), [writes]

        def dying(function):
            def call(*arguments):
                if "ldri-lock" not in arguments[0] and (function is not open_file or arguments[1:]):
                    left[0] -= 1
                    if left[0] < 0:
                        raise Killed
                return function(*arguments)

            return call

        open_file = files.open_file
        with mock.patch.multiple(files, **{f: dying(getattr(files, f)) for f in ("open_file", "copy", "remove")}):
            try:
                ldri_tf.rollback(self.base) if is_rollback else registry.release(
                    Registry(self.base), export, ReleaseInfo()
                )
            except Killed:
                self.config_is_due = True
        if Registry(self.base).canary.number > highest:
            self.note_rollback() if is_rollback else self.note_push(name, canary=False)
            if is_rollback and ModelConfig(self.base).labels != Registry(self.base).labels:
                assert ldri_tf.rollback(self.base)["version"] == Registry(self.base).canary.number  # It only finishes.
                self.config_is_due = False

    @invariant()
    def the_rules_hold(self):
        current = Registry(self.base)
        if not self.stable:
            assert not current.versions
            return
        assert [current.stable.metadata.fingerprint, current.canary.metadata.fingerprint] == [
            self.stable[-1],
            self.canary,
        ]
        assert {name.upper() for name in self.withdrawn} <= current.withdrawn
        assert not self.is_tainted(self.stable[-1])
        assert self.config_is_due or ModelConfig(self.base).labels == current.labels
        assert all(files.is_file(f"{version.folder}/variables/variables.index") for version in current.versions)
        assert self.scheme or versions.numbers(self.base) == versions.complete(self.base)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_any_sequence_of_commands_keeps_the_rules(scheme):
    machine = type("Machine", (Releases,), {"scheme": scheme})
    run_state_machine_as_test(machine, settings=settings(max_examples=25, stateful_step_count=20))
