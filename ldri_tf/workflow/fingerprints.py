"""Everything that each stage's result depends on, as one hash. A stage whose fingerprint is unchanged is skipped."""

import functools
import hashlib
import importlib.util
import pkgutil
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import ldri_tf
from ldri_tf.artifacts.run_folder import Scored, Trained, fingerprint
from ldri_tf.config import Config
from ldri_tf.config.data import DataConfig
from ldri_tf.data.catalogue import open_live_items


def of_prepare(config: Config, stamps: list[list[str]], warm_start: str | None) -> str:
    """`warm_start` is the model whose bins are kept, and whose rows count as learned."""
    code = _code("config", "io", "features", "activity", "data", "preprocess", "workflow")
    return fingerprint(config.settings(*DataConfig.model_fields), config.model.base_score, stamps, warm_start, code)


def of_train(config: Config, prepared: str) -> str:
    settings = config.settings("model", "training")
    settings["training"].pop("warm_start", None)  # `prepared` says which model that is.
    code = _code("models", "training"), _backbone_code(config.model.backbone), _tensorflow_versions()
    return fingerprint(prepared, settings, code)


def of_evaluate(config: Config, trained: Trained) -> str:
    catalogue = [_live_items(config), _code("export")] if config.evaluation.catalogue_users else None
    return fingerprint(
        trained.fingerprint, trained.model, config.settings("evaluation"), _code("evaluation", "report"), catalogue
    )


def of_export(config: Config, scored: Scored) -> str:
    return fingerprint(scored.fingerprint, _live_items(config), _code("export", "scoring", "serving"))


def _live_items(config: Config) -> list[object]:
    return [config.settings("export"), open_live_items(config).stamps() if config.export.live_items else []]


@functools.cache
def _code(*packages: str) -> str:
    """Their source, because a checkout changes without its version number."""
    digest = hashlib.sha256(ldri_tf.__version__.encode())
    for package in packages:
        for path in sorted(Path(ldri_tf.__file__).parent.glob(f"{package}/**/*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _tensorflow_versions() -> list[str]:
    return [metadata.version(name) for name in ("tf-keras", "tensorflow-recommenders")]


def _backbone_code(backbone: str) -> str | None:
    """The source of a backbone of the user's own. One that cannot be found is reported by the training."""
    module = backbone.rpartition(":")[0]
    with suppress(ImportError, AttributeError, ValueError, OSError):
        if module == "__main__":  # A notebook has no file, and running the cell again makes a new class.
            return str(id(pkgutil.resolve_name(backbone)))
        if module:
            path = module if module.endswith(".py") else importlib.util.find_spec(module).origin  # type: ignore[union-attr]
            return hashlib.sha256(Path(path or "").read_bytes()).hexdigest()
    return None
