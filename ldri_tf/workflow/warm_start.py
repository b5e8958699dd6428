"""The run that `training.warm_start` names: whether it may seed a training, and what a new run keeps from it."""

from typing import Any

from ldri_tf import progress
from ldri_tf.activity.keys import declare_activity
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config import Config
from ldri_tf.errors import InputError, examples
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import Field, declare_fields
from ldri_tf.io import files
from ldri_tf.release.registry import Registry


def named_model(config: Config, run: RunFolder) -> Trained | None:
    """The model that `training.warm_start` names. A run may name its own folder, which on the first day has none."""
    if not config.training.warm_start or config.model.base_score:  # Its few weights are always fitted afresh.
        return None
    folder = RunFolder(config.training.warm_start)
    earlier = folder.find(Trained)
    if earlier is None and folder.root != run.root:
        raise InputError(f"`training.warm_start`: {folder.root} has no finished model/. Name an earlier run's folder.")
    return earlier


def may_seed(earlier: Trained, config: Config, base: str | None) -> bool:
    """False for a model that the gate refused, or that was withdrawn under `base` or where it was last pushed."""
    if objection := _objection(earlier, base):
        progress.say(f"train: starting cold, because the model in {earlier.root} {objection}")
        return False
    _check_fit(earlier, config)
    if bool(earlier.features.schema.active) != declare_activity(config, declare_fields(config)).enabled:
        progress.say(f"train: starting cold, because only one of this model and {earlier.root} reads activity")
        return False
    return True


def _check_fit(earlier: Trained, config: Config) -> None:
    new, old = _shape(config), _shape(Config.from_stored(earlier.config))
    if changed := [name for name in new | old if new.get(name) != old.get(name)]:
        raise InputError(
            f"`training.warm_start`: {earlier.root} differs from this config in {examples(changed)}. "
            "Use the same settings and features, or train once without a warm start."
        )


def _objection(earlier: Trained, base: str | None) -> str | None:
    run, lineage = RunFolder(earlier.root), {earlier.model, *earlier.ancestors}
    verdict = files.read_json(run.verdict_uri) if files.is_file(run.verdict_uri) else {}
    for path in dict.fromkeys([base, verdict.get("base")]):
        if path and lineage & Registry(path).withdrawn:
            return f"was withdrawn from {path}, or descends from one that was"
    if verdict and not verdict["passed"]:
        refused = versions.metadata(f"{run.exports}/{files.name(verdict['candidate'])}")
        if refused is None or refused.model == earlier.model:
            return "was refused by the gate"
    return None


def prepared_for(prepared: Prepared, config: Config, run: RunFolder) -> Trained | None:
    """The model that `prepare` chose to start from."""
    earlier = named_model(config, run) if prepared.warm_start else None
    if earlier is None:
        return None
    if earlier.model != prepared.warm_start:
        raise InputError(f"`training.warm_start`: {earlier.root} was trained again meanwhile. Run this command again.")
    _check_fit(earlier, config)
    # Held-out rows that the earlier model trained on would flatter the new one, in the gate too.
    held_out = [prepared.splits[name].first_time for name in ("validation", "test") if name in prepared.splits]
    # A random split goes by each row's hash, so the same proportions hold out the same rows.
    alike = config.split.random and config.split.random == Config.from_stored(earlier.config).split.random
    if held_out and min(held_out) <= earlier.splits["train"].last_time and not alike:
        raise InputError(
            f"`training.warm_start`: {earlier.root} was trained on days that this run holds out. "
            "Hold out later days with `split`, or train once without a warm start."
        )
    return earlier


def inherit_fields(fields: list[Field], earlier: Trained) -> list[Field]:
    """The fields, with the bins and scales that the earlier weights were learned for."""
    schema = earlier.features.schema
    return [kind_of(field).inherit(field, schema[field.name]) for field in fields]


def inherit_activity(activity: ActivitySpec, earlier: Trained) -> ActivitySpec:
    """The spec, with the topics that the earlier weights were learned for."""
    learned = earlier.features.schema.active
    return (
        activity.model_copy(update=learned.model_dump(include={"slots", "main_topic", "common_topics"}))
        if learned
        else activity
    )


def _shape(config: Config) -> dict[str, Any]:
    """Everything that decides what a weight means."""
    fields = declare_fields(config)
    shape = {field.name: (field.side, field.kind) for field in fields}
    settings = {f"model.{name}": value for name, value in config.model.weight_shaping().items()}
    kind_of_log = {"interactions.positives_only": config.interactions.positives_only}
    return shape | settings | {"interval": config.interval, "the order of the features": list(shape)} | kind_of_log
