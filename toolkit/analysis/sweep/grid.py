"""Grids of options and their values, from flags and files."""

from __future__ import annotations

import itertools
import json
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, get_args

import yaml

from toolkit.analysis.setups import OPTIONS, Point, Setup, numbered
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike, one_line
from toolkit.io.typed_text import field_name, read_text
from toolkit.models.families import takes
from toolkit.models.options import ROLES, EngineOptions
from toolkit.options import check_name
from toolkit.redaction import public

Grid: TypeAlias = dict[str, list[Any]]

MAX_SETUPS = 10_000
NOTHING = ("none", "null", "~", "")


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
        is_part = name in (*ROLES, "user_llm") and not isinstance(value, str | os.PathLike | int | float)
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
