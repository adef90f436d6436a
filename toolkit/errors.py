"""Errors that a user can act on. Commands print them as one line and exit with status 2."""


class ToolkitError(Exception):
    """The message names the cause and, where there is one, the remedy."""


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
