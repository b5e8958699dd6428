"""The run that `training.warm_start` names: whether it fits, and what a new run keeps from it."""

from typing import Any

from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config import Config
from ldri_tf.errors import InputError, examples
from ldri_tf.features.schema import Field, declare_fields

_SHAPING = ("backbone", "method", "embedding_size", "hidden", "expert_hidden", "knots", "recency_item_id")


def earlier_run(config: Config, run: RunFolder) -> Trained | None:
    """The model to start from. A run may name its own folder, which on the first day has no model."""
    if not config.training.warm_start:
        return None
    folder = RunFolder(config.training.warm_start)
    earlier = folder.find(Trained)
    if earlier is None and folder.root != run.root:
        raise InputError(f"`training.warm_start`: {folder.root} has no finished model/. Name an earlier run's folder.")
    if earlier:
        new, old = _shape(config), _shape(Config.model_validate(earlier.config))
        if changed := [name for name in new | old if new.get(name) != old.get(name)]:
            raise InputError(
                f"`training.warm_start`: {folder.root} differs from this config in {examples(changed)}. "
                "Use the same settings and features, or train once without a warm start."
            )
    return earlier


def check_unseen(earlier: Trained, config: Config, prepared: Prepared) -> None:
    """Held-out rows that the earlier model trained on would flatter the new one, in the gate too."""
    held_out = [prepared.splits[name].first_time for name in ("validation", "test") if name in prepared.splits]
    # A random split goes by each row's hash, so the same proportions hold out the same rows.
    alike = config.split.random and config.split.random == Config.model_validate(earlier.config).split.random
    if held_out and min(held_out) <= earlier.splits["train"].last_time and not alike:
        raise InputError(
            f"`training.warm_start`: {earlier.root} was trained on days that this run holds out. "
            "Hold out later days with `split`, or train once without a warm start."
        )


def inherit_fields(fields: list[Field], earlier: Trained) -> list[Field]:
    """The fields, with the bins and scales that the earlier weights were learned for."""
    schema, kept = earlier.features.schema, {"size", "edges", "dtype", "mean", "scale"}
    return [
        field.model_copy(update=schema[field.name].model_dump(include=kept))
        if field.kind in ("numeric", "vectors")
        else field
        for field in fields
    ]


def _shape(config: Config) -> dict[str, Any]:
    """Everything that decides what a weight means."""
    fields = declare_fields(config)
    shape = {field.name: (field.side, field.kind) for field in fields}
    settings = {f"model.{name}": getattr(config.model, name) for name in _SHAPING}
    return shape | settings | {"interval": config.interval, "the order of the features": list(shape)}
