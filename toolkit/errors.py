"""Errors that a user can act on. Commands print them as one line and exit with status 2."""

import sys
import traceback

from toolkit.redaction import redact


class ToolkitError(Exception):
    """The message names the cause and, where there is one, the remedy.

    Secrets are taken out of it, and out of the errors that led to it, which a traceback would show.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.__context__ = sys.exception()
        error: BaseException | None = self
        seen = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            error.args = tuple(redact(arg) if isinstance(arg, str) else arg for arg in error.args)
            error = error.__cause__ or error.__context__


class InputError(ToolkitError, ValueError):
    """A file, option, message or array cannot be used."""


class StateError(ToolkitError, RuntimeError):
    """A call came at the wrong moment, such as a commit after a rollback."""


class ModelError(ToolkitError, RuntimeError):
    """A model cannot be found, loaded or reached."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def explain(error: BaseException) -> str:
    """For a log, without secrets: the message of an error that users can act on, or else the traceback."""
    expected = isinstance(error, ToolkitError | OSError)
    return redact(str(error) if expected else "".join(traceback.format_exception(error)).rstrip())
