import gc
import ipaddress
import json
import os
import socket
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import ldri_tf
from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(200_000, 10, 10)  # As the command does: tracing makes millions of objects.


def _refuse_unless_loopback(host):
    if host not in (None, "", "localhost", socket.gethostname()):
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            address = None
        if address is None or not (address.is_loopback or address.is_unspecified):
            raise ConnectionRefusedError(f"Tests reach loopback only, not {host}.")


@pytest.fixture(scope="session", autouse=True)
def _sealed(tmp_path_factory):
    """No test reaches another machine, or the user's own cache."""
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        if self.family != socket.AF_UNIX:
            _refuse_unless_loopback(address[0])
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", guarded_connect)
        patch.setattr(
            socket, "getaddrinfo", lambda host, *a, **k: _refuse_unless_loopback(host) or resolve(host, *a, **k)
        )
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("LDRI_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("LDRI_TEST_DATA"):
        pytest.skip("set LDRI_TEST_DATA to the folder with kuairand-pure/, coat/ and spoken-digits/")
    return Path(os.environ["LDRI_TEST_DATA"])


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def ldri(capsys):
    """Run a command in this process, and check its exit status."""
    from ldri_tf.cli import dispatch

    def run(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(dispatch([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture
def news():
    """Without activity, which doubles the time of a small training. `news_run` has it."""
    return support.news() | {"activity": {"enabled": False}}


@pytest.fixture(scope="session")
def news_config(tmp_path_factory):
    return support.saved(support.news(), tmp_path_factory.mktemp("news"))


@pytest.fixture(scope="session")
def news_run(news_config):
    """A whole run, which tests must not change."""
    return ldri_tf.run(news_config, news_config.parent / "run")


@pytest.fixture(scope="session")
def quick_config(tmp_path_factory):
    """Without activity, for tests that train or export it again and are about something else."""
    return support.saved(support.news() | {"activity": {"enabled": False}}, tmp_path_factory.mktemp("quick"))


@pytest.fixture(scope="session")
def quick_run(quick_config):
    """A whole run, which tests must not change."""
    return ldri_tf.run(quick_config, quick_config.parent / "run")
