"""The user's own code: a part of the experiment, and carried to workers that share no disk."""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import resolve_name
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType

from toolkit.analysis.conditions import Conditions
from toolkit.errors import require
from toolkit.generation.tools import Tool
from toolkit.models.options import ROLES, EngineOptions
from toolkit.models.parts import is_own

MAX_BYTES = 2**26


def own_parts(options: EngineOptions, conditions: Conditions | None = None) -> Iterator[object]:
    """Each `module:name` or object among the parts, the tools, the voice's normaliser and the caller."""
    if conditions and is_own(conditions.user_llm) and not conditions.user_llm_url:
        yield conditions.user_llm
    for role in ROLES:
        given = getattr(options, role)
        if role != "model" and not (role == "llm" and options.llm_url):  # those are a server's names
            yield from filter(is_own, given.split("+") if isinstance(given, str) else [given])
    yield from (tool.function if isinstance(tool, Tool) else tool for tool in options.tools)
    if callable(rules := options.part_values("voice").get("normaliser")) or ":" in str(rules):
        yield rules


def sources(values: Iterable[object]) -> dict[str, bytes]:
    """The user's own module behind each `module:name` or object, and what it imports from its folder."""
    files: dict[str, bytes] = {}
    for module in sorted(set(map(_module, values))):
        if not (root := _root(module)) or _is_installed(root):
            continue
        waiting = [module]
        if module == "__main__":  # what a script defines travels by value
            waiting = list(_imports(Path(str(sys.modules[module].__file__)).read_bytes(), ""))
        while waiting:
            for name in _files(waiting.pop(), root):
                if name not in files:
                    files[name] = (root / name).read_bytes()
                    waiting += _imports(files[name], ".".join(name.split("/")[:-1]))
    require(sum(map(len, files.values())) <= MAX_BYTES, "too much code to send; install it on every node")
    return files


def fingerprints(values: Sequence[object]) -> dict[str, str]:
    """A digest of those `sources`, of an installed part's module, and of what a script defines."""
    code = sources(values)
    for value in values:
        if (module := _module(value)) == "__main__":
            name = getattr(value, "__qualname__", type(value).__qualname__)
            code[name] = ascii(list(_definition(value, set()))).encode()
        elif (root := _root(module)) and _is_installed(root):
            code |= {name: (root / name).read_bytes() for name in _files(module, root)}
    return {name: hashlib.sha256(source).hexdigest()[:16] for name, source in sorted(code.items())}


def install(files: Mapping[str, bytes]) -> TemporaryDirectory[str]:
    """Make them importable, for as long as the result is kept. What is installed goes first."""
    folder = TemporaryDirectory(prefix="toolkit-code-")
    for name, source in files.items():
        (path := Path(folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    sys.path.append(folder.name)
    return folder


def _module(value: object) -> str:
    value = value.func if isinstance(value, partial) else value
    return value.partition(":")[0] if isinstance(value, str) else getattr(value, "__module__", None) or ""


def _definition(value: object, seen: set[int]) -> Iterator[object]:
    """The code of a function or class that has no module of its own, with the constants and code it names."""
    inner: Iterable[object] = ()
    if isinstance(value, str | bytes | int | float):
        yield value
    elif isinstance(value, tuple):
        inner = value
    elif isinstance(value, CodeType):
        inner = (value.co_code, value.co_names, value.co_consts)
    elif _module(value) == "__main__" and id(value) not in seen:
        seen.add(id(value))
        if inspect.isfunction(value):
            inner = (value.__code__, value.__defaults__, *inspect.getclosurevars(value).globals.values())
        else:
            inner = vars(value if isinstance(value, type) else type(value)).values()
    for each in inner:
        yield from _definition(each, seen)


def _files(module: str, root: Path) -> list[str]:
    """Those under `root` that importing it would run, with its packages'."""
    parts = [] if module.partition(".")[0] == "toolkit" else module.split(".")
    stems = ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return [
        name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py") if (root / name).is_file()
    ]


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Also those inside functions. In `from a import b`, `b` may be a module."""
    with suppress(SyntaxError):  # an import that is never reached may name such a file
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)


def _root(module: str) -> Path | None:
    """The folder that a module is, or would be, imported from. This runs none of its code."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        path = Path(file).resolve()
        return path.parents[module.count(".") + (path.stem == "__init__")]
    folders = (Path(entry).resolve() for entry in (*sys.path, "") if module != "__main__")
    return next((folder for folder in folders if _files(module, folder)), None)


def _is_installed(folder: Path) -> bool:
    return any(folder.is_relative_to(Path(sysconfig.get_path(of)).resolve()) for of in ("stdlib", "purelib"))
