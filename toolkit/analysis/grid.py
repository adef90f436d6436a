"""The options that a sweep can vary, by their flat names, and grids of their values."""

from __future__ import annotations

import difflib
import functools
import itertools
import json
import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

import yaml

from toolkit.analysis.typed_text import field_name, number, read_text, unique_fields
from toolkit.errors import InputError, require
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.streams.output import PathLike, one_line
from toolkit.turn_taking import TurnTaking

Grid: TypeAlias = dict[str, list[Any]]

MAX_SETUPS = 10_000
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


@dataclass(frozen=True)
class Setup:
    """All that decides how a conversation goes."""

    models: EngineOptions = field(default_factory=EngineOptions)
    settings: Settings = field(default_factory=Settings)
    turn_taking: TurnTaking = field(default_factory=TurnTaking)

    def values(self) -> dict[str, Any]:
        """Every option by its flat name."""
        return _flat(asdict(self))

    def updated(self, values: Mapping[str, Any]) -> Setup:
        rest = dict(values)
        models, turn_taking = (
            {f.name: rest.pop(f.name) for f in fields(part) if f.name in rest}
            for part in (self.models, self.turn_taking)
        )
        return Setup(
            replace(self.models, **models),
            self.settings.updated(rest),
            replace(self.turn_taking, **turn_taking),
        )


def label(values: Mapping[str, Any]) -> str:
    """The name of one point of a grid, such as `draft=true top_k=5`."""

    def shown(value: Any) -> str:
        return value if isinstance(value, str) and value.split() == [value] else json.dumps(value)

    return " ".join(f"{name}={shown(values[name])}" for name in sorted(values)) or "bench"


def points(grid: Grid) -> list[dict[str, Any]]:
    """Every combination of a grid's values."""
    count = math.prod(map(len, grid.values()))
    require(count <= MAX_SETUPS, f"the grid has {count:,} combinations; the limit is {MAX_SETUPS:,}")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def check_grid(grid: Mapping[str, Any]) -> Grid:
    """A grid with known names and values of the right types. Values may be text, and one needs no list."""
    checked, types = {}, _types(Setup)
    for name, given in unique_fields(grid.items()).items():
        close = "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(name, types, 1))
        require(name in types, f"there is no option {name!r}{close}")
        many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        checked[name] = list(
            dict.fromkeys(_typed(name, v, types[name]) for v in (given if many else [given]))
        )
        require(checked[name], f"{name} has no values")
    return checked


def parse_grid(items: Iterable[str]) -> Grid:
    """A grid from `name=a,b` or, for values that hold commas, `name=["a, b", "c"]`."""
    pairs = []
    for item in items:
        name, _, values = item.partition("=")
        require(values.strip(), f"write {item!r} as NAME=VALUE,VALUE")
        try:
            listed = values.lstrip().startswith("[")
            pairs.append((name, json.loads(values) if listed else [v.strip() for v in values.split(",")]))
        except (ValueError, RecursionError) as error:
            raise InputError(f"the values of {name} are not a JSON list: {error}") from error
    return check_grid(unique_fields(pairs))


def read_grid(path: PathLike) -> Grid:
    """A grid from a TOML, JSON or YAML file that maps names to lists of values."""
    text, suffix = read_text(Path(path)), Path(path).suffix.lower()
    try:
        if suffix == ".toml":
            grid = tomllib.loads(text)
        elif suffix == ".json":
            grid = json.loads(text, object_pairs_hook=unique_fields)
        else:
            require(suffix in (".yaml", ".yml"), "its name must end in .toml, .json or .yaml")
            grid = yaml.load(text, _TextLoader)
        require(grid and isinstance(grid, dict), "it must map the names of options to lists of values")
        return check_grid(grid)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {one_line(path)}: {' '.join(str(error).split())}") from error


class _TextLoader(yaml.BaseLoader):  # type: ignore[misc]
    """Leaves values as text, so that the language `no` does not become false."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return unique_fields(
            (key.value, self.construct_object(value, deep=True)) for key, value in node.value
        )


def _typed(name: str, value: Any, hint: Any) -> Any:
    require(not isinstance(value, list | tuple | Mapping), f"{name} takes a list of plain values")
    word, kinds = str(value).strip().lower(), get_args(hint) or (hint,)
    if type(None) in kinds and word in ("none", "null", "~", ""):
        return None
    if get_origin(hint) is Literal:
        require(field_name(word) in kinds, f"{name} is one of {', '.join(kinds)}, not {value!r}")
        return field_name(word)
    if bool in kinds:
        require(word in _TRUTH, f"{name} is true or false, not {value!r}")
        return _TRUTH[word]
    if int in kinds:
        whole = number(value, name).is_integer() and "," not in word and not word.endswith(".000")
        require(whole, f"{name} must be a whole number without separators, not {value!r}")
        return int(word) if word.isdecimal() else int(number(value, name))
    if float in kinds:
        return number(value, name)
    require(isinstance(value, str | Path), f"{name} must be text, not {value!r}")
    return str(value)


@functools.cache
def _types(owner: type) -> dict[str, Any]:
    types: dict[str, Any] = {}
    for name, hint in get_type_hints(owner).items():
        types |= _types(hint) if isinstance(hint, type) and is_dataclass(hint) else {name: hint}
    return types


def _flat(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= _flat(value) if isinstance(value, Mapping) else {name: value}
    return flat
