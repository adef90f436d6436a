"""The options that a sweep can vary, by their flat names, and grids of their values."""

from __future__ import annotations

import itertools
import json
import math
import os
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_args

import yaml

from toolkit import languages
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.manifest import Clip
from toolkit.errors import InputError, require
from toolkit.generation.chat import Settings
from toolkit.io.output import PathLike, one_line
from toolkit.io.typed_text import field_name, read_text
from toolkit.models.families import takes
from toolkit.models.options import ROLES, EngineOptions
from toolkit.options import check_name, declared
from toolkit.redaction import public, public_address
from toolkit.turn_taking import TurnTaking

Grid: TypeAlias = dict[str, list[Any]]
Flat = TypeVar("Flat", EngineOptions, TurnTaking, Conditions)

MAX_SETUPS = 10_000
NOTHING = ("none", "null", "~", "")


@dataclass(frozen=True)
class Setup:
    """All that decides how a conversation goes."""

    models: EngineOptions = field(default_factory=EngineOptions)
    settings: Settings = field(default_factory=Settings)
    turn_taking: TurnTaking = field(default_factory=TurnTaking)
    conditions: Conditions = field(default_factory=Conditions)

    def values(self) -> dict[str, Any]:
        """Every option by its flat name. That of a part is `role.name`."""
        flat = vars(self.models) | self.settings.flat() | vars(self.turn_taking) | vars(self.conditions)
        return {name: flat[name] for name in OPTIONS} | dict(self.models.part_options)

    def updated(self, values: Mapping[str, Any]) -> Setup:
        def changed(owner: Flat) -> Flat:
            return replace(owner, **{n: v for n, v in values.items() if n in vars(owner)})

        parts: Any = dict(self.models.part_options) | {n: v for n, v in values.items() if "." in n}
        return Setup(
            replace(changed(self.models), part_options=parts),
            self.settings.updated({n: v for n, v in values.items() if n in declared(Settings)}),
            changed(self.turn_taking),
            changed(self.conditions),
        )

    def language(self, clip: Clip, *detected: str | None) -> str:
        """The code of the language that a clip is spoken and scored in."""
        found = (languages.find(name) for name in (clip.language, self.models.language, *detected) if name)
        return next((language.code for language in found if language), "en")


OPTIONS = {name: option for name, option in declared(Setup).items() if name != "part_options"}


class Point(NamedTuple):
    """One combination of a grid's values."""

    values: dict[str, Any]  # as `shown`
    setup: Setup

    @property
    def engine(self) -> dict[str, Any]:
        """Those of its values that decide which models are loaded."""
        return {name: value for name, value in self.values.items() if loads_models(name)}


def loads_models(name: str) -> bool:
    return "." in name or name in declared(EngineOptions)


def shown(name: str, value: Any) -> Any:
    """An option's value as results hold it: without secrets, and an object as the name of its class."""
    if isinstance(value, str) and name in OPTIONS and OPTIONS[name].secret:
        return value and public_address(value)
    return public(_plain(value), name) if loads_models(name) else _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def label(values: Mapping[str, Any]) -> str:
    """The name of one point of a grid, such as `draft=true top_k=5`."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) and value.split() == [value] else json.dumps(value)

    return " ".join(f"{name}={text(values[name])}" for name in sorted(values)) or "bench"


def points(grid: Grid, base: Setup) -> list[Point]:
    """Every combination of a grid's values. Values that would be shown alike are numbered."""
    count = math.prod(map(len, grid.values()))
    require(count <= MAX_SETUPS, f"the grid has {count:,} combinations; the limit is {MAX_SETUPS:,}")
    combinations = itertools.product(*(numbered(name, values) for name, values in grid.items()))
    found = []
    for axes in combinations:
        setup = base.updated({name: value for name, _, value in axes})
        models = _for_one_of(grid.get("engine", []), setup.models)
        found.append(Point({name: seen for name, seen, _ in axes}, replace(setup, models=models)))
    return found


def check_grid(grid: Mapping[str, Any]) -> Grid:
    """A grid with known names and values of the right types. Values may be text, and one needs no list."""
    checked = {}
    for name, given in _by_name(grid.items()).items():
        role, dot, _ = name.partition(".")
        require("part_option" not in role, "vary a part's option by its own name, as in asr.draft=true,false")
        check_name(role, ROLES if dot else OPTIONS)
        many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values = [value if dot else _typed(name, value) for value in (given if many else [given])]
        checked[name] = list({v if isinstance(v, str | float | int) else id(v): v for v in values}.values())
        require(checked[name], f"{name} has no values")
    return checked


def parse_grid(items: Iterable[str]) -> Grid:
    """A grid from `name=a,b` or, for values that hold commas, `name=["a, b", "c"]`."""
    pairs = []
    for item in items:
        name, _, values = item.partition("=")
        require(values.strip(), f"write {public(item)!r} as NAME=VALUE,VALUE")
        try:
            listed = values.lstrip().startswith("[")
            pairs.append((name, json.loads(values) if listed else [v.strip() for v in values.split(",")]))
        except (ValueError, RecursionError) as error:
            raise InputError(f"the values of {name} are not a JSON list: {error}") from error
    return check_grid(_by_name(pairs))


def read_grid(path: PathLike) -> Grid:
    """A grid from a TOML, JSON or YAML file that maps names to lists of values."""
    text, suffix = read_text(Path(path)), Path(path).suffix.lower()
    try:
        if suffix == ".toml":
            grid = tomllib.loads(text)
        elif suffix == ".json":
            grid = json.loads(text, object_pairs_hook=_unique)
        else:
            require(suffix in (".yaml", ".yml"), "its name must end in .toml, .json or .yaml")
            grid = yaml.load(text, _TextLoader)
        require(grid and isinstance(grid, dict), "it must map the names of options to lists of values")
        return check_grid(grid)
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a secret
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"Cannot read {one_line(path)}: {error.problem}{line}") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {one_line(path)}: {' '.join(str(error).split())}") from error


class _TextLoader(yaml.BaseLoader):  # type: ignore[misc]
    """Leaves values as text, so that the language `no` does not become false."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _unique((key.value, self.construct_object(value, deep=True)) for key, value in node.value)

    def construct_sequence(self, node: Any, deep: bool = False) -> Any:
        """Refuses a list in brackets whose commas may not all part values."""
        items, line = node.value if node.flow_style else [], node.start_mark.line + 1
        bare = [item.value for item in items if isinstance(item, yaml.ScalarNode) and not item.style]
        curly = any(text.startswith(("“", "‘", "„")) for text in bare)
        require(not curly, f"use straight quotes in line {line}")
        tight = {a.end_mark.index + 1 == b.start_mark.index for a, b in itertools.pairwise(items)}
        require(
            len(tight) < 2 or not all(text.lstrip("+-").isdigit() for text in bare) or not bare,
            f"the commas in line {line} are ambiguous; write decimals with a point, and no thousands mark",
        )
        return super().construct_sequence(node, deep)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        require(name not in found, f"{name!r} is given twice")
        found[name] = value
    return found


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """However the names were spelt. TOML reads `asr.draft` as a table `asr` that holds `draft`."""
    flat = []
    for key, value in pairs:
        role, dot, own = str(key).strip().partition(".")
        inner = {f".{n}": v for n, v in value.items()} if isinstance(value, Mapping) else {dot + own: value}
        flat += [(field_name(role) + str(rest).replace("-", "_"), v) for rest, v in inner.items()]
    return _unique(flat)


def _typed(name: str, value: Any) -> Any:
    """What its flag would give."""
    option = OPTIONS[name]
    if option.many:
        return (
            tuple(value)
            if isinstance(value, list | tuple)
            else ()
            if str(value).lower() in NOTHING
            else (value,)
        )
    require(not isinstance(value, list | tuple | Mapping), f"{name} takes a list of plain values")
    if type(None) in get_args(option.hint) and str(value).strip().lower() in NOTHING:
        return None
    if option.kind is str:
        is_part = name in ROLES and not isinstance(value, str | os.PathLike | int | float)
        return (
            value if is_part else replace(option, hint=option.hint if option.choices else str).convert(value)
        )
    text = str(value).replace(",", ".") if option.kind is float else str(value).removesuffix(".0")
    return option.convert(text)


def _for_one_of(engines: list[str], options: EngineOptions) -> EngineOptions:
    """Without what is meant for the others, as `--url` is when a server is compared with local models."""
    others = {name for engine in engines for name in takes(engine)}
    others -= takes(options.engine)
    parts = tuple(pair for pair in options.part_options if pair[0].partition(".")[0] not in others)
    return replace(options, part_options=parts, **{name: OPTIONS[name].default for name in others})


def numbered(name: str, values: Iterable[Any]) -> list[tuple[str, Any, Any]]:
    """Each of an option's values after its name and how it is shown, with a number if another looks alike."""
    counts: Counter[str] = Counter()
    axis = []
    for value in values:
        counts[key := label({name: (seen := shown(name, value))})] += 1
        axis.append((name, seen if counts[key] == 1 else f"{seen}({counts[key]})", value))
    return axis
