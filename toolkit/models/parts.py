"""Turns what the user gave for a role into a part: an object, `module:factory`, or a name."""

from __future__ import annotations

import json
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from toolkit.errors import InputError, require
from toolkit.models.hub import loading
from toolkit.models.options import EngineOptions
from toolkit.redaction import is_secret, public, remember

FACTORY = re.compile(r"(?!kokoro:)[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def resolve(
    role: str, given: Any, options: EngineOptions, by_name: Callable[[str, EngineOptions], Any]
) -> Any:
    """`by_name` loads the role's built-in names, Hub names and folders. A class counts as a factory."""
    if not is_own(given):
        return by_name(os.fspath(given), options)
    values = {name: _typed(value) for name, value in options.part_values(role).items()}
    with loading(given if isinstance(given, str) else type(given).__name__):
        part = find(given) if isinstance(given, str) else given
        if isinstance(part, type) or (isinstance(given, str) and callable(part)):
            part, values = part(**values), {}
    held = getattr(part, "__dict__", {})
    remember({name: value for name, value in held.items() if isinstance(value, str) and is_secret(name)})
    unused = ", ".join(f"{role}.{name}" for name in values)
    require(not unused, f"{unused} cannot reach a part that is already made; set that on the object")
    return part


def is_own(given: Any) -> bool:
    """Whether it is the user's own code, and not the name of a model."""
    if isinstance(given, str):
        return bool(FACTORY.fullmatch(given)) or ".py:" in given
    return given is not None and not isinstance(given, os.PathLike)


def describe(role: str, given: Any, part: object) -> dict[str, str]:
    """What traces and results record of a part: its name, and its own `info`."""
    kind, info = type(part), getattr(part, "info", None) or {}
    name = given if isinstance(given, str | os.PathLike) else f"{kind.__module__}:{kind.__qualname__}"
    info = info() if callable(info) else info
    own = info if isinstance(info, Mapping) else {f"{role}_info": info}
    remember(own)
    return {str(key): str(value) for key, value in {role: name, **public(own)}.items()}


def find(factory: str) -> Any:
    """What `module:name` stands for. Unlike `python -m`, the installed command must be shown this folder."""
    module, _, name = factory.rpartition(":")
    require(
        not module.endswith(".py"), f"for {factory}, write {Path(module).stem}:{name} from that file's folder"
    )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    invalidate_caches()
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the module is there, and something that it imports is not
        raise InputError(f"{factory} needs a module {module}, in the current folder or installed") from error
    try:
        return pkgutil.resolve_name(factory)
    except AttributeError as error:
        raise InputError(f"{factory}: {getattr(found, '__file__', module)} has no {name}") from error


def _typed(value: Any) -> Any:
    """Text that is a number, a truth value or a JSON list becomes one."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return value
