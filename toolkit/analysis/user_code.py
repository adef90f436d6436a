"""The user's own modules, carried to workers that share no disk."""

from __future__ import annotations

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from tempfile import TemporaryDirectory

from toolkit.errors import require
from toolkit.generation.tools import Tool
from toolkit.models.parts import FACTORY

MAX_BYTES = 2**26


def sources(values: Iterable[object]) -> dict[str, bytes]:
    """The user's own module behind each `module:name` or object, and what it imports from its folder."""
    files: dict[str, bytes] = {}
    for module in sorted(set(_modules(values))):
        if not (root := _root(module)):
            continue
        script = Path(str(sys.modules[module].__file__))  # what a script defines travels by value
        waiting = list(_imports(script.read_bytes(), "")) if module == "__main__" else [module]
        while waiting:
            for name in _files(waiting.pop(), root):
                if name not in files:
                    files[name] = (root / name).read_bytes()
                    waiting += _imports(files[name], ".".join(name.split("/")[:-1]))
    require(sum(map(len, files.values())) <= MAX_BYTES, "too much code to send; install it on every node")
    return files


def install(files: Mapping[str, bytes]) -> TemporaryDirectory[str]:
    """Make them importable, for as long as the result is kept. What is installed goes first."""
    folder = TemporaryDirectory(prefix="toolkit-code-")
    for name, source in files.items():
        (path := Path(folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    sys.path.append(folder.name)
    return folder


def _modules(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, tuple):
            yield from _modules(value)
        elif isinstance(value, str):  # a judge may be joined with the default by a plus sign
            yield from (name.partition(":")[0] for name in value.split("+") if FACTORY.fullmatch(name))
        elif isinstance(value, Tool):
            yield from _modules([value.function])
        elif module := getattr(value, "__module__", None):
            yield module


def _files(module: str, root: Path) -> list[str]:
    """Those under `root` that importing it would run, with its packages'."""
    parts = module.split(".")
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
    """The folder that a module of the user's was imported from."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or module.partition(".")[0] == "toolkit":
        return None
    path = Path(file).resolve()
    installed = any(
        path.is_relative_to(Path(sysconfig.get_path(kind)).resolve()) for kind in ("stdlib", "purelib")
    )
    return None if installed else path.parents[module.count(".") + (path.stem == "__init__")]
