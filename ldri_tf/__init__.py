"""Recommendation without release-interval bias. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from ldri_tf import forks  # noqa: F401  It has to hear of every fork.

__version__ = "0.3.0"

_HOMES = {
    "run": "workflow.api",
    "load": "workflow.api",
    "simulate": "workflow.api",
    "check": "workflow.api",
    "metrics": "workflow.api",
    "compare": "comparison.run",
    "push": "release.push",
    "rollback": "release.push",
    "refresh": "release.refresh",
    "Model": "scoring.model",
    "Client": "serving.client",
    "Retriever": "training.retrieval",
    "Server": "serving.local.server",
    "InputError": "errors",
    "Refused": "errors",
    "LdriError": "errors",
    "ServingError": "errors",
    "StorageError": "errors",
    "Config": "config",
}
__all__ = [
    "Client",
    "Config",
    "InputError",
    "LdriError",
    "Model",
    "Refused",
    "Retriever",
    "Server",
    "ServingError",
    "StorageError",
    "check",
    "compare",
    "load",
    "metrics",
    "push",
    "refresh",
    "rollback",
    "run",
    "simulate",
]

if TYPE_CHECKING:
    from ldri_tf.comparison.run import compare
    from ldri_tf.config import Config
    from ldri_tf.errors import InputError, LdriError, Refused, ServingError, StorageError
    from ldri_tf.release.push import push, rollback
    from ldri_tf.release.refresh import refresh
    from ldri_tf.scoring.model import Model
    from ldri_tf.serving.client import Client
    from ldri_tf.serving.local.server import Server
    from ldri_tf.training.retrieval import Retriever
    from ldri_tf.workflow.api import check, load, metrics, run, simulate


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
