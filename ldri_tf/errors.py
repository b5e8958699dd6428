"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class LdriError(Exception):
    """A failure whose message is the whole story. The command prints it without a traceback."""

    exit_status = 1


class InputError(LdriError, ValueError):
    """A config, file or argument is wrong. The message says where, and how to fix it."""

    exit_status = 2


class CannotFit(InputError):
    """The data lacks what this method needs, though other methods may train on it."""


class StorageError(LdriError):
    """A disk or an object store failed or refused. What was stored before is unharmed."""


class ServingError(LdriError):
    """A call to a model server failed.

    Attributes:
        reason: "unavailable" if the server was not reached or said so, "late" past the deadline, "unloaded" if it
            lacks the model or version, and else "refused".
    """

    def __init__(self, message: str, reason: str = "refused") -> None:
        super().__init__(message)
        self.reason = reason

    @property
    def retryable(self) -> bool:
        """Whether the call did not reach the model, and may succeed if it is sent again."""
        return self.reason == "unavailable"


class Refused(LdriError):
    """The gate kept a model from being released. `verdict` has every check."""

    exit_status = 3

    def __init__(self, message: str, verdict: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.verdict = verdict

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.verdict)


def quote(value: object, limit: int = 60) -> str:
    """A user's value, short and with control characters escaped, for a message."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def examples(values: Iterable[object], limit: int = 5) -> str:
    listed = list(values)
    return ", ".join(map(quote, listed[:limit])) + (", ..." if len(listed) > limit else "")


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `name`, or nothing."""
    nearest = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {quote(nearest[0])}?" if nearest else ""
