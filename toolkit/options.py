"""An option is declared once, as a dataclass field. Its checks, flag and place in a grid come from that."""

from __future__ import annotations

import difflib
import functools
import math
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from toolkit.errors import InputError, require

T = TypeVar("T")
WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}


def option(
    default: T,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    socket: bool | float = False,
    secret: bool = False,
    flag: bool | str = True,
) -> T:
    """A field of an `Options` dataclass that users can set. `Option` says what the arguments mean."""
    described = {"help": help, "socket": socket, "secret": secret, "flag": flag}
    bounds = {"least": least, "above": above, "most": most}
    return field(default=default, repr=not secret, metadata=described | bounds)


@dataclass(frozen=True)
class Option:
    name: str
    hint: Any
    default: Any
    help: str
    least: float | None
    above: float | None
    most: float | None  # a number must be finite unless this is infinite
    socket: bool | float  # whether a caller on a socket may set it, or the most that they may set it to
    secret: bool  # it may hold a password or a key, which must reach no output
    flag: bool | str  # whether it has a flag, or the flag's name if that differs

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.hint) if get_origin(self.hint) is Literal else ()

    @property
    def many(self) -> bool:
        """Whether it holds several values, so that its flag can be repeated."""
        return get_origin(self.hint) is tuple

    @property
    def kind(self) -> type:
        """The type of one value, as users write it."""
        return next((kind for kind in (bool, int, float) if kind in self._kinds), str)

    @property
    def range(self) -> tuple[float, float] | None:
        """What a caller on a socket may choose from."""
        most = self.most if isinstance(self.socket, bool) else self.socket
        return None if most is None else (self.least or self.above or 0, most)

    def convert(self, value: Any) -> Any:
        """`value`, which may be text, as the option's type and within its bounds."""
        if self.many or not (self.choices or self._kinds <= {*WANTED, NoneType}):
            return value  # a part, a path or a function, which its user checks
        if value is None and NoneType in self._kinds:
            return None
        given = os.fspath(value) if isinstance(value, os.PathLike) else value
        if isinstance(value, str) and (self.choices or self.kind is not str):
            given = value.strip().lower().replace("-", "_") if self.choices else value.strip()
        truth = isinstance(value, bool) and self.kind in (int, float)
        grouped = isinstance(value, str) and self.kind is int and "." in value  # 2.000 may be two thousand
        if not (truth or grouped):
            with suppress(ValidationError):
                return self._adapter.validate_python(given)
        raise InputError(f"{self.name} must be {self._wanted}, not {value!r:.40}")

    @property
    def _kinds(self) -> set[Any]:
        return set(get_args(self.hint) or (self.hint,))

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        finite = False if self.kind is float and self.most != math.inf else None
        bounds = Field(ge=self.least, gt=self.above, le=self.most, allow_inf_nan=finite)
        checked: Any = self.hint if self.choices else Annotated[self.kind, bounds]
        return TypeAdapter(checked)

    @property
    def _wanted(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if self.least is not None and self.most is not None:
            return f"{WANTED[self.kind]} from {self.least} to {self.most}"
        bounds = {"of at least": self.least, "above": self.above, "of at most": self.most}
        said = " and ".join(f"{words} {n}" for words, n in bounds.items() if n not in (None, math.inf))
        return f"{WANTED[self.kind]} {said}".strip()


class Options:
    """The base of frozen dataclasses whose options are converted and checked, wherever they come from."""

    def __post_init__(self) -> None:
        for name, own in declared(cast("type", type(self))).items():
            if name in vars(self):
                object.__setattr__(self, name, own.convert(getattr(self, name)))


@functools.cache
def declared(owner: type) -> Mapping[str, Option]:
    """A dataclass's options by name, with those of the dataclasses inside it."""
    hints, found = get_type_hints(owner), dict[str, Option]()
    for entry in fields(owner):
        hint = hints[entry.name]
        if "help" in entry.metadata:
            found[entry.name] = Option(entry.name, hint, entry.default, **entry.metadata)
        elif isinstance(hint, type) and is_dataclass(hint):
            found |= declared(hint)
    return found


def filled(owner: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """A flat dataclass of options, from values by name. `prefix` is for messages."""
    for name in values:
        check_name(prefix + name, [prefix + known for known in declared(cast("type", owner))])
    return owner(**values)


def check_name(name: str, known: Collection[str]) -> None:
    close = difflib.get_close_matches(name, known, 1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known) or 'none'}"
    require(name in known, f"there is no option {name!r:.60}; {hint}")
